//! The Redis client: four ways to read ten keys and add them up, and then its throughput.

#[path = "../support/mod.rs"]
mod support;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bidloop::engine::block_on;
use bidloop::redis::{Client, Command, FromReply, Reply, Script};
use support::Redis;
use support::cluster::Cluster;

const EACH: Duration = Duration::from_millis(1500);
const KEYS: usize = 1000;
const SUM: &str = "local sum = 0 for _, key in ipairs(KEYS) do sum = sum + redis.call('GET', key) end return sum";

fn main() {
    let server = Redis::start();
    let client = filled(&server.url());
    ten_keys(&client);

    println!("\n{:<36}{:>12}{:>10}", "Throughput", "a second", "ratio");
    let alone = throughput::<u64>(&client, 1, get);
    let row = |name: &str, rate: f64| println!("{name:<36}{rate:>12.0}{:>9.2}x", rate / alone);
    row("GET, 1 future", alone);
    row("GET, 16 futures", throughput::<u64>(&client, 16, get));
    row("GET, 256 futures", throughput::<u64>(&client, 256, get));
    let script = Script::new("return redis.call('GET', KEYS[1])");
    row("script, 256 futures", throughput::<u64>(&client, 256, |key| script.call(1).arg(("key:", key))));
    let cluster = Cluster::start(3);
    row("GET, 256 futures, three primaries", throughput::<u64>(&filled(&cluster.url()), 256, get));
    drop(cluster);

    large_replies(&client);
}

fn get(key: usize) -> Command {
    Command::new("GET").arg(("key:", key))
}

fn filled(url: &str) -> Client {
    let client = Client::connect(url).unwrap();
    (0..KEYS).for_each(|key| client.set(("key:", key), key).wait().unwrap());
    client
}

/// How many times a second `work` runs.
fn rate(mut work: impl FnMut()) -> f64 {
    let (start, mut count) = (Instant::now(), 0.0);
    while start.elapsed() < EACH {
        (0..16).for_each(|_| work());
        count += 16.0;
    }
    count / start.elapsed().as_secs_f64()
}

/// Commands a second, with this many outstanding at all times.
fn throughput<T: FromReply>(client: &Client, futures: usize, command: impl Fn(usize) -> Command) -> f64 {
    let mut calls = (0..KEYS).cycle().map(|key| client.call::<T>(command(key)));
    let (start, mut count, mut pending) = (Instant::now(), 0, VecDeque::from_iter(calls.by_ref().take(futures)));
    block_on(async {
        while let Some(oldest) = pending.pop_front() {
            oldest.await.unwrap();
            count += 1;
            if pending.len() + 1 == futures && (count % 16 != 0 || start.elapsed() < EACH) {
                pending.extend(calls.next());
            }
        }
    });
    f64::from(count) / start.elapsed().as_secs_f64()
}

fn ten_keys(client: &Client) {
    let (reads, script) = (|| (0..10).map(get), Script::new(SUM));
    let ways: [(&str, &dyn Fn() -> u64); 4] = [
        ("single round trips", &|| reads().map(|read| client.call::<u64>(read).wait().unwrap()).sum()),
        ("pipeline", &|| client.pipeline::<u64>(reads()).wait().unwrap().into_iter().flatten().sum()),
        ("transaction", &|| client.transaction::<Vec<u64>>(reads()).wait().unwrap().into_iter().sum()),
        ("Lua", &|| client.call(script.call(10).args((0..10).map(|key| ("key:", key)))).wait().unwrap()),
    ];
    println!("{:<36}{:>12}{:>10}", "The sum of ten keys, one caller", "µs each", "speed");
    let mut first = None;
    for (name, sum) in ways {
        let rate = rate(|| assert_eq!(sum(), 45));
        println!("{name:<36}{:>12.1}{:>9.2}x", 1e6 / rate, rate / *first.get_or_insert(rate));
    }
}

/// If time grows with size and no faster, each pair's ratio is not far below 1.
fn large_replies(client: &Client) {
    println!("\n{:<36}{:>12}{:>10}", "Large values, 4 futures", "a second", "ratio");
    let pair = |[small, large]: [&str; 2], unit: &str, rates: [f64; 2]| {
        println!("{:<36}{:>12.0}{:>9.2}x", format!("{small}, {unit}"), rates[0], 1.0);
        println!("{:<36}{:>12.0}{:>9.2}x", format!("{large}, {unit}"), rates[1], rates[1] / rates[0]);
    };
    let values = [64 << 10, 1 << 20].map(|bytes| vec![b'x'; bytes]);
    let mebibytes = |value: &[u8]| value.len() as f64 / f64::from(1 << 20);
    let set = |value: &Vec<u8>| Command::new("SET").arg(value.len()).arg(value);
    let writes = values.each_ref().map(|value| mebibytes(value) * throughput::<()>(client, 4, |_| set(value)));
    pair(["SET of 64 KiB", "SET of 1 MiB"], "MiB", writes);
    let get = |value: &Vec<u8>| Command::new("GET").arg(value.len());
    let reads = values.each_ref().map(|value| mebibytes(value) * throughput::<Vec<u8>>(client, 4, |_| get(value)));
    pair(["GET of 64 KiB", "GET of 1 MiB"], "MiB", reads);
    client.call::<Reply>(Command::new("RPUSH").arg("list").args(0..100_000)).wait().unwrap();
    let range = |length: u32| Command::new("LRANGE").arg("list").arg(0).arg(length - 1);
    let lists = [1000, 100_000].map(|length| f64::from(length) * throughput::<Vec<u32>>(client, 4, |_| range(length)));
    pair(["LRANGE of 1,000", "LRANGE of 100,000"], "elements", lists);
}
