//! What a Redis command costs, on the caller's thread and the IO thread together.

use std::sync::atomic::Ordering::Relaxed;

use bidloop::engine::block_on;
use bidloop::redis::{Client, Command, Script};

use crate::support::{Redis, TIMEOUT};
use crate::{ONE_AT_A_TIME, allocator};

const ROUNDS: usize = 100;
const IN_FLIGHT: usize = 64;

#[test]
fn a_warm_redis_command_allocates_nothing() {
    let _alone = ONE_AT_A_TIME.lock();
    let redis = Redis::start();
    redis.cli(&["hset", "user", "short", "1", "long", &"x".repeat(1000)]);
    let client = Client::connect(&redis.url()).unwrap();
    let script = Script::new("return redis.call('INCR', KEYS[1])");
    let commands: [&dyn Fn() -> Command; 3] =
        [&|| Command::new("HGET").arg("user").arg("short"), &|| Command::new("HGET").arg("user").arg("long"), &|| {
            script.call(1).arg("count")
        }];
    let mut pending = Vec::with_capacity(IN_FLIGHT);
    for command in commands {
        let mut run_rounds = || {
            block_on(async {
                for _ in 0..ROUNDS {
                    pending.extend((0..IN_FLIGHT).map(|_| client.call::<()>(command().timeout(TIMEOUT))));
                    for reply in pending.drain(..) {
                        reply.await.unwrap();
                    }
                }
            })
        };
        run_rounds();
        let before = allocator::TOTAL.load(Relaxed);
        run_rounds();
        let allocations = allocator::TOTAL.load(Relaxed) - before;
        // A batch that is larger than any before it may still grow a queue or a pool.
        assert!(allocations < ROUNDS * IN_FLIGHT / 50, "{allocations} allocations");
    }
}
