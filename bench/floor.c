/* The least that sampling can cost: stackbraid's timer on one thread, running an empty eBPF program.
 * Usage: floor PID HZ. It prints a line once it is attached, and runs until it is killed. */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count != 3 || atoi(arguments[1]) <= 0 || atoi(arguments[2]) <= 0) return 2;
    struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr load;
    load.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    load.insn_cnt = 2;
    load.insns = (unsigned long)return_zero;
    load.license = (unsigned long)"MIT";
    struct perf_event_attr timer = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof timer,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1000000000 / atoi(arguments[2]),
    };
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    int event = syscall(SYS_perf_event_open, &timer, atoi(arguments[1]), -1, -1, 0);
    if (program < 0 || event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0) {
        perror("floor");
        return 1;
    }
    puts("attached");
    fflush(stdout);
    return pause();
}
