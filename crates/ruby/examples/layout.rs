//! Prints what the DWARF of a `ruby` or `libruby.so` says that our nearest table does not, and
//! fails if there is any such thing.
//!
//! ```sh
//! cargo run -p stackbraid-ruby --example layout -- /usr/local/lib/libruby.so
//! ```

use std::error::Error;
use std::fs::File;
use std::process::ExitCode;

use stackbraid_process::Root;
use stackbraid_unwind::Binaries;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("give the path of a ruby or of a libruby.so")?;
    let binary = Binaries::default().get(File::open(&path)?, path, Root::default())?;
    let differences = stackbraid_ruby::differences_from_table(&binary)
        .ok_or("it holds no Ruby from 3.1 on, or no DWARF describes that")?;
    differences.iter().for_each(|line| println!("{line}"));
    Ok(if differences.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
