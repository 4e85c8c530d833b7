//! `paced PORT REQUESTS-FILE CONNECTIONS RATE` prints p50 and p99 in milliseconds at a fixed rate.

#[path = "../../../../load.rs"]
mod load;

fn main() {
    let words = Vec::from_iter(std::env::args());
    let file = std::fs::read(&words[2]).unwrap();
    let (mut rest, mut requests) = (&file[..], Vec::new());
    while let Some(line_end) = rest.iter().position(|byte| *byte == b'\n') {
        let (request, after) =
            rest[line_end + 1..].split_at(str::from_utf8(&rest[..line_end]).unwrap().parse().unwrap());
        requests.push(request);
        rest = after;
    }
    let address = ([127, 0, 0, 1], words[1].parse().unwrap()).into();
    let length = std::time::Duration::from_secs(3);
    let mut outcomes = load::offer(address, &requests, words[3].parse().unwrap(), words[4].parse().unwrap(), length);
    assert!(outcomes.iter().all(|(status, _)| *status < 300), "a request failed");
    println!("{} {}", load::percentile_ms(&mut outcomes, 50), load::percentile_ms(&mut outcomes, 99));
}
