//! The shapes that a handler can have, and how each becomes an [`Endpoint`].

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;

use super::endpoint::Endpoint;
use super::into_response::IntoResponse;
use super::request::Request;
use super::response::Response;
use crate::engine::unblock;

/// For an `async fn(State, Request)`, which gets a clone of the state with each request.
pub(super) fn cloning<State, F>(state: State, handler: impl Fn(State, Request) -> F + Send + Sync + 'static) -> Endpoint
where
    State: Clone + Send + Sync + 'static,
    F: Future<Output: IntoResponse> + Send + 'static,
{
    let handler = Arc::new(handler);
    Endpoint::new(move || {
        let handler = handler.clone();
        let state = state.clone();
        move |request| handler(state.clone(), request)
    })
}

/// For an `async fn(&State, Request)`.
pub(super) fn borrowing<State>(state: State, handler: impl for<'a> BorrowingHandler<'a, State>) -> Endpoint
where
    State: Clone + Send + Sync + 'static,
{
    Endpoint::new(move || {
        // Each slot has a reference count of its own, which only one request at a time writes.
        let state = Arc::new(state.clone());
        move |request| {
            let state = state.clone();
            async move { handler.call(&state, request).await.into_response() }
        }
    })
}

/// An `async fn(&State, Request) -> impl IntoResponse`. A bound on `Fn` cannot say that the future borrows the state.
pub trait BorrowingHandler<'a, State: 'a>: Copy + Send + Sync + 'static {
    /// What the function returns.
    type Future: Future<Output: IntoResponse> + Send + 'a;

    /// Calls the function.
    fn call(self, state: &'a State, request: Request) -> Self::Future;
}

impl<'a, State: 'a, Function, F> BorrowingHandler<'a, State> for Function
where
    Function: Fn(&'a State, Request) -> F + Copy + Send + Sync + 'static,
    F: Future<Output: IntoResponse> + Send + 'a,
{
    type Future = F;

    fn call(self, state: &'a State, request: Request) -> F {
        self(state, request)
    }
}

/// What a piece of middleware wraps: any inner middleware, and then the handler.
pub struct Next(pub(super) Arc<Endpoint>);

impl Next {
    /// Passes the request on, and returns its response.
    pub async fn run(self, request: Request) -> Response {
        self.0.call(request).await
    }
}

/// Declares a handler that blocks. It runs on the blocking pool, and a full pool gives a 503.
///
/// ```
/// use bidloop::http::{Request, Router, blocking};
///
/// let router = Router::new(()).get("/motd", blocking(|(), _: Request| std::fs::read("/etc/motd")));
/// ```
pub fn blocking<State: Send + 'static, R: IntoResponse>(
    handler: impl Fn(State, Request) -> R + Send + Sync + 'static,
) -> impl Fn(State, Request) -> Pin<Box<dyn Future<Output = Response> + Send>> {
    let handler = Arc::new(handler);
    move |state, request| {
        let handler = handler.clone();
        let response = unblock(move || handler(state, request).into_response());
        Box::pin(async { response.await.into_response() })
    }
}
