//! `kv HTTP_PORT REDIS_PORT` serves `GET /kv/{key}` from Redis.

use bidloop::http::{Request, Response, Router};
use bidloop::redis::Client;

async fn get(redis: Client, request: Request) -> Response {
    match redis.get(request.param("key")).await {
        Ok(Some(value)) => Response::new(200, "application/octet-stream", value),
        Ok(None) => Response::text(404, "no such key"),
        Err(error) => Response::text(503, error),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [http_port, redis_port] = &arguments[..] else {
        return Err("usage: kv HTTP_PORT REDIS_PORT".into());
    };
    let redis = Client::connect(&format!("redis://127.0.0.1:{redis_port}"))?;
    let routes = Router::new(redis).get("/kv/{key}", get);
    Ok(bidloop::serve(format!("127.0.0.1:{http_port}"), routes)?)
}
