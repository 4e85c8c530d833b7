//! Which handler answers which request.

use std::future::{Future, ready};
use std::sync::Arc;
use std::time::Duration;

use super::endpoint::Endpoint;
use super::handler::{self, BorrowingHandler, Next};
use super::into_response::IntoResponse;
use super::pattern::Pattern;
use super::request::{MatchedRoute, Request};
use super::response::Response;
use crate::engine::{Priority, Rules};
use crate::telemetry::metrics::{Counter, Histogram};

const DEFAULT_BODY_LIMIT: usize = 1 << 20;

type Guard = Box<dyn Fn(&Request) -> Option<Response> + Send + Sync>;
/// Puts one piece of middleware around an endpoint.
type Layer = Box<dyn Fn(Arc<Endpoint>) -> Arc<Endpoint> + Send + Sync>;

/// Routes, and the state that their handlers share. It is the HTTP [`Protocol`](crate::engine::Protocol).
///
/// A handler is an `async fn(State, Request) -> impl IntoResponse`, and gets its own clone of the state.
/// In a pattern, `{name}` matches one segment that is not empty. A literal segment wins over a parameter.
/// Adding a malformed pattern, or the same route twice, panics.
pub struct Router<State = ()> {
    state: State,
    /// In the order in which they were added.
    routes: Vec<Route>,
    /// Places in `routes`, sorted so that the first route to match a request is the best.
    search_order: Vec<usize>,
    /// Answers the requests that match no route.
    fallback: Destination,
    guards: Vec<Guard>,
    layers: Vec<Layer>,
    /// Hears the status of each request that is refused before it has a route.
    pub(super) on_malformed: Box<dyn Fn(u16) + Send + Sync>,
    pub(super) rules: Rules,
    pub(super) max_body_bytes: usize,
}

struct Route {
    method: &'static str,
    pattern: &'static Pattern,
    priority: Priority,
    destination: Destination,
}

/// Where a request goes, and where it is counted.
pub(super) struct Destination {
    endpoint: Arc<Endpoint>,
    /// For 2xx, 3xx, 4xx and 5xx.
    responses: [Counter; 4],
    latency: Histogram,
}

/// The methods that an unmatched request's path does take. It travels through any middleware to the fallback.
struct AllowedMethods(Vec<&'static str>);

impl<State: Clone + Send + Sync + 'static> Router<State> {
    /// A router with no routes, which takes bodies of up to 1 MiB.
    pub fn new(state: State) -> Self {
        let fallback = handler::cloning((), |(), request| ready(answer_unmatched(&request)));
        Self {
            state,
            routes: Vec::new(),
            search_order: Vec::new(),
            fallback: Destination::new("none", fallback),
            guards: Vec::new(),
            layers: Vec::new(),
            on_malformed: Box::new(|_| ()),
            rules: Rules::default(),
            max_body_bytes: DEFAULT_BODY_LIMIT,
        }
    }

    /// Answers GET, and HEAD with it.
    #[must_use]
    pub fn get<F>(self, pattern: &str, handler: impl Fn(State, Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        self.route("GET", pattern, handler)
    }

    /// Answers POST.
    #[must_use]
    pub fn post<F>(self, pattern: &str, handler: impl Fn(State, Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        self.route("POST", pattern, handler)
    }

    /// Answers any one method.
    #[must_use]
    pub fn route<F>(
        self,
        method: &'static str,
        pattern: &str,
        handler: impl Fn(State, Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let endpoint = handler::cloning(self.state.clone(), handler);
        self.with_endpoint(method, pattern, endpoint)
    }

    /// Like [`Router::route`], for an `async fn(&State, Request)`. Cloning an `Arc` writes to a count that all
    /// threads share, which a busy route can avoid this way.
    #[must_use]
    pub fn route_borrowed(
        self,
        method: &'static str,
        pattern: &str,
        handler: impl for<'a> BorrowingHandler<'a, State>,
    ) -> Self {
        let endpoint = handler::borrowing(self.state.clone(), handler);
        self.with_endpoint(method, pattern, endpoint)
    }

    /// Sets how the route that was added last fares under overload.
    #[must_use]
    pub fn priority(mut self, priority: Priority) -> Self {
        self.routes.last_mut().expect("a route before its priority").priority = priority;
        self
    }

    /// Adds the routes of a router with another state. They keep that router's middleware, and come under this
    /// router's middleware, guards and limits.
    #[must_use]
    pub fn merge<Other>(mut self, other: Router<Other>) -> Self {
        assert!(other.guards.is_empty(), "merging would drop a guard; guard the outer router instead");
        for route in other.routes {
            self.add(route);
        }
        self
    }

    /// Shows every request to `guard` first. If it returns a response, no middleware and no handler runs.
    #[must_use]
    pub fn guard(mut self, guard: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        self.guards.push(Box::new(guard));
        self
    }

    /// Puts middleware around every route, whether added before or after, and around the answer to a request that
    /// matches none. The middleware that is added last is outermost.
    ///
    /// ```
    /// use bidloop::http::{Next, Request, Response, Router};
    ///
    /// async fn no_caching((): (), request: Request, next: Next) -> Response {
    ///     next.run(request).await.header("cache-control", "no-store")
    /// }
    ///
    /// let router = Router::new(()).get("/", async |(), _| "hello").wrap(no_caching);
    /// ```
    #[must_use]
    pub fn wrap<F>(mut self, middleware: impl Fn(State, Request, Next) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let middleware = Arc::new(middleware);
        let state = self.state.clone();
        let layer: Layer = Box::new(move |inner| {
            let middleware = middleware.clone();
            let outer = move |state, request| middleware(state, request, Next(inner.clone()));
            Arc::new(handler::cloning(state.clone(), outer))
        });
        for route in &mut self.routes {
            route.destination.wrap(&layer);
        }
        self.fallback.wrap(&layer);
        self.layers.push(layer);
        self
    }

    /// Larger bodies get a 413.
    #[must_use]
    pub fn body_limit(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// `observer` runs on a worker, so it must only count.
    #[cfg(feature = "bidder")]
    pub(crate) fn on_malformed(self, observer: impl Fn(u16) + Send + Sync + 'static) -> Self {
        Self { on_malformed: Box::new(observer), ..self }
    }

    /// Changes the timeouts. Replies always leave in request order.
    #[must_use]
    pub fn timeouts(self, rules: Rules) -> Self {
        Self { rules: Rules { order: self.rules.order, ..rules }, ..self }
    }

    /// Answers a request with no socket, through the guards, the middleware and the handler.
    ///
    /// ```
    /// use bidloop::engine;
    /// use bidloop::http::{Request, Router};
    ///
    /// let router = Router::new(()).post("/echo", async |(), request: Request| request.body().to_vec());
    /// let response = engine::run(router.call(Request::new("POST", "/echo").with_body("hello")));
    /// assert_eq!(response.body(), b"hello");
    /// ```
    pub async fn call(&self, mut request: Request) -> Response {
        self.assign_route(&mut request);
        self.run(request).await
    }

    fn with_endpoint(mut self, method: &'static str, pattern: &str, endpoint: Endpoint) -> Self {
        let pattern = Pattern::parse(pattern);
        let destination = Destination::new(pattern.text(), endpoint);
        self.add(Route { method, pattern, priority: Priority::Normal, destination });
        self
    }

    fn add(&mut self, mut route: Route) {
        let is_same = |old: &Route| old.method == route.method && old.pattern.is_equivalent(route.pattern);
        if self.routes.iter().any(is_same) {
            panic!("{} {} has a route already; remove one of the two", route.method, route.pattern.text());
        }
        for layer in &self.layers {
            route.destination.wrap(layer);
        }
        self.search_order.push(self.routes.len());
        self.routes.push(route);
        self.search_order.sort_by_cached_key(|&index| {
            let route = &self.routes[index];
            // A route for HEAD comes before the GET route that would also take it.
            (route.pattern.precedence(), route.method == "GET")
        });
    }

    /// Notes the request's route in it, and returns that route's priority.
    pub(super) fn assign_route(&self, request: &mut Request) -> Priority {
        let (method, path) = request.method_and_path();
        for &index in &self.search_order {
            let route = &self.routes[index];
            let takes_method = route.method.as_bytes() == method || (route.method == "GET" && method == b"HEAD");
            if takes_method && route.pattern.matches(path) {
                request.route = Some(MatchedRoute { index, pattern: route.pattern });
                return route.priority;
            }
        }
        request.route = None;
        Priority::Normal
    }

    pub(super) fn destination_of(&self, request: &Request) -> &Destination {
        match request.route {
            Some(MatchedRoute { index, .. }) => &self.routes[index].destination,
            None => &self.fallback,
        }
    }

    /// Answers a request that has been assigned its route.
    ///
    /// An `async fn` would keep room for the request in its future, as would each one around it, and all of that
    /// would be copied for every task.
    pub(super) fn run(&self, request: Request) -> impl Future<Output = Response> {
        let started = self.start(request);
        async {
            match started {
                Ok(running) => running.await,
                Err(refusal) => refusal,
            }
        }
    }

    /// The error is a guard's answer.
    fn start(&self, mut request: Request) -> Result<impl Future<Output = Response>, Response> {
        for guard in &self.guards {
            if let Some(refusal) = guard(&request) {
                return Err(refusal);
            }
        }
        if request.route.is_none() {
            request.set_extension(self.allowed_methods(request.path()));
        }
        Ok(self.destination_of(&request).endpoint.call(request))
    }

    fn allowed_methods(&self, path: &str) -> AllowedMethods {
        let mut methods = Vec::new();
        for route in &self.routes {
            if route.pattern.matches(path.as_bytes()) {
                methods.push(route.method);
            }
        }
        if methods.contains(&"GET") {
            methods.push("HEAD");
        }
        methods.sort_unstable();
        methods.dedup();
        AllowedMethods(methods)
    }
}

fn answer_unmatched(request: &Request) -> Response {
    // `OPTIONS *` asks only whether the server is there.
    if request.path() == "*" {
        return Response::empty(204);
    }
    match request.extension() {
        Some(AllowedMethods(methods)) if !methods.is_empty() => {
            let allowed = methods.join(", ");
            Response::text(405, format_args!("this path takes {allowed}")).header("allow", &allowed)
        }
        _ => Response::text(404, "not found"),
    }
}

impl Destination {
    fn new(route: &str, endpoint: Endpoint) -> Self {
        let counter = |status| {
            Counter::new("bidloop_http_requests_total", "HTTP requests run.", &[("route", route), ("status", status)])
        };
        let help = "Time from reading an HTTP request to having its response.";
        Self {
            endpoint: Arc::new(endpoint),
            responses: ["2xx", "3xx", "4xx", "5xx"].map(counter),
            latency: Histogram::of_times("bidloop_http_request_seconds", help, &[("route", route)]),
        }
    }

    fn wrap(&mut self, layer: &Layer) {
        self.endpoint = layer(self.endpoint.clone());
    }

    pub(super) fn record(&self, status: u16, latency: Duration) {
        self.responses[usize::from(status / 100 - 2)].add(1);
        self.latency.record_time(latency);
    }
}
