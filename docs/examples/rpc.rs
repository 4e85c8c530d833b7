//! Three 500 ms calls sent together on one connection: they overlap, unless the server is told to be serial.

use std::error::Error;
use std::time::{Duration, Instant};

use bidloop::engine::{Server, sleep};
use bidloop::rpc::{Client, Functions, Pending, Service};

/// While it waits, its thread runs other calls.
async fn nap(ms: u64) -> u64 {
    sleep(Duration::from_millis(ms)).await;
    ms
}

/// It holds its thread, so it is registered for the blocking pool.
fn doze(ms: u64) -> u64 {
    std::thread::sleep(Duration::from_millis(ms));
    ms
}

bidloop::remote! {
    struct Demo(Client) {
        fn nap(ms: u64) -> u64 = "demo/nap";
        fn doze(ms: u64) -> u64 = "demo/doze";
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let functions = Functions::default();
    functions.add("demo/nap ms", "Waits without holding a thread.", nap);
    functions.add_blocking("demo/doze ms", "Waits on the blocking pool.", doze);

    let mut server = Server::default();
    let parallel = server.listen("127.0.0.1:0", Service::new(functions.clone()))?;
    let serial = server.listen("127.0.0.1:0", Service::new(functions).serial())?;
    let _running = server.start()?;

    for (order, address) in [("parallel", parallel), ("serial", serial)] {
        let demo = Demo(Client::connect(address)?);
        println!("{order}, async: {} ms", time_three(|| demo.nap(500))?);
        println!("{order}, blocking: {} ms", time_three(|| demo.doze(500))?);
    }
    Ok(())
}

fn time_three(call: impl Fn() -> Pending<u64>) -> Result<u128, Box<dyn Error>> {
    let start = Instant::now();
    // All three are on their way before the first is waited for.
    for pending in [call(), call(), call()] {
        pending.wait()?;
    }
    Ok(start.elapsed().as_millis())
}
