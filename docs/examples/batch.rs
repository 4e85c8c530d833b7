//! Write-behind with a sink of your own: many threads append lines to a file, and share its syncs.
//!
//! Run: `cargo run --example batch -- lines.txt`

use std::error::Error;
use std::fs::File;
use std::os::unix::fs::FileExt;

use bidloop::batch::{Batcher, Config, Failure, Item, Sink};

struct Line(String);

impl Item for Line {
    fn bytes(&self) -> usize {
        self.0.len()
    }
}

struct LineFile {
    file: File,
    synced_bytes: u64,
}

impl Sink<Line> for LineFile {
    fn write(&mut self, lines: &[Line]) -> Result<(), Failure> {
        // There is no need to say which one: the batcher finds it, and writes the others.
        if lines.iter().any(|line| line.0.contains('\n')) {
            return Err(Failure::BadItem("a line cannot hold a line break".into()));
        }
        let text = String::from_iter(lines.iter().flat_map(|line| [&line.0, "\n"]));
        // A retry writes over whatever a failed attempt left, so it is safe to repeat.
        let written = self.file.write_all_at(text.as_bytes(), self.synced_bytes).and_then(|()| self.file.sync_data());
        written.map_err(|error| Failure::Retry(error.to_string()))?;
        self.synced_bytes += text.len() as u64;
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("name a new file to write")?;
    let batcher = &Batcher::start(Config::default(), LineFile { file: File::create_new(&path)?, synced_bytes: 0 })?;

    std::thread::scope(|scope| {
        for device in 0..50 {
            scope.spawn(move || {
                for reading in 0..20 {
                    // An async handler would `.await` instead.
                    let saved = batcher.submit(Line(format!("device {device}, reading {reading}"))).wait();
                    saved.expect("the line is on disk");
                }
            });
        }
    });
    if let Err(error) = batcher.submit(Line("two\nlines".into())).wait() {
        println!("refused: {error}");
    }
    // Nobody waits for this one, and closing writes it all the same.
    drop(batcher.submit(Line("the end".into())));
    batcher.close();
    println!("{path} has {} lines", std::fs::read_to_string(&path)?.lines().count());
    Ok(())
}
