//! tarpc with JSON, doing what tests/bench/rpc.rs has bidloop do.
//!
//! `serve THREADS` prints its address. `call THREADS ADDRESS threads|futures CALLERS CALLS` prints the seconds taken.
//! With `THREADS` at 0, tokio chooses.

use std::io;
use std::time::Instant;

use futures::StreamExt;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Json;
use tarpc::{client, context};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

#[tarpc::service]
trait Math {
    async fn add(a: u64, b: u64) -> u64;
}

#[derive(Clone)]
struct Adder;

impl Math for Adder {
    async fn add(self, _: context::Context, a: u64, b: u64) -> u64 {
        a + b
    }
}

fn main() -> io::Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let number = |index: usize| words[index].parse().expect("a number");
    let mut builder = Builder::new_multi_thread();
    if number(1) > 0 {
        builder.worker_threads(number(1) as usize);
    }
    let runtime = builder.enable_all().build()?;
    match words[0].as_str() {
        "serve" => runtime.block_on(serve()),
        _ => call(&runtime, &words[2], words[3] == "threads", number(4), number(5)),
    }
}

/// tarpc's own `listen` and `connect` leave Nagle's algorithm on.
fn transport<In, Out>(socket: TcpStream) -> io::Result<Transport<In, Out>>
where
    In: for<'de> tarpc::serde::Deserialize<'de>,
    Out: tarpc::serde::Serialize,
{
    socket.set_nodelay(true)?;
    Ok((socket, Json::default()).into())
}

type Transport<In, Out> = tarpc::serde_transport::Transport<TcpStream, In, Out, Json<In, Out>>;

async fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    loop {
        let channel = BaseChannel::with_defaults(transport(listener.accept().await?.0)?);
        tokio::spawn(channel.execute(Adder.serve()).for_each(async |call| drop(tokio::spawn(call))));
    }
}

fn call(runtime: &Runtime, address: &str, blocking: bool, callers: u64, calls: u64) -> io::Result<()> {
    let client = runtime.block_on(async {
        io::Result::Ok(
            MathClient::new(client::Config::default(), transport(TcpStream::connect(address).await?)?).spawn(),
        )
    })?;
    let caller = |caller| {
        let client = client.clone();
        async move {
            for call in 0..calls / callers {
                assert_eq!(client.add(context::current(), caller, call).await.unwrap(), caller + call);
            }
        }
    };
    let start = Instant::now();
    if blocking {
        std::thread::scope(|scope| {
            (0..callers).map(caller).for_each(|calls| drop(scope.spawn(|| runtime.block_on(calls))))
        });
    } else {
        let tasks = Vec::from_iter((0..callers).map(|number| runtime.spawn(caller(number))));
        runtime.block_on(futures::future::try_join_all(tasks))?;
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
