# shellcheck shell=bash disable=SC2034
# What a CPU's program is made from, and where. Source this with `cpu` set.

case ${cpu:?} in
x86_64) architecture=amd64 ;;
aarch64) architecture=arm64 ;;
*) echo "$0: the CPU is x86_64 or aarch64, not $cpu" >&2 && exit 2 ;;
esac
target=$cpu-unknown-linux-musl
program=${CARGO_TARGET_DIR:-target}/$target/release/stackbraid

rust_version=$(rustc --version | cut -d ' ' -f 2)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/stackbraid/static-$rust_version
rust_source=$tools/rust/lib/rustlib/src/rust
libunwind=$rust_source/src/llvm-project/libunwind
musl=$tools/musl-$cpu
