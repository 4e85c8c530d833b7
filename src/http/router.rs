//! Which handler answers which request.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::request::segments;
use super::{IntoResponse, Request, Response};
use crate::engine::{Priority, Rules, unblock};
use crate::telemetry::metrics::{Counter, Histogram};

type Handler = Box<dyn Fn(Request) -> Pin<Box<dyn Answering>> + Send + Sync>;
type Guard = Box<dyn Fn(&Request) -> Option<Response> + Send + Sync>;

/// Routes, and the state that their handlers share. It is the HTTP [`Protocol`](crate::engine::Protocol).
///
/// A handler is an `async fn(State, Request) -> impl IntoResponse`, and gets its own clone of the state.
/// In a pattern, `{name}` matches one segment that is not empty. A literal segment wins over a parameter.
/// Adding a malformed pattern, or the same route twice, panics.
pub struct Router<State = ()> {
    state: State,
    routes: Vec<Route>,
    guard: Option<Guard>,
    unmatched: Meters,
    pub(super) rules: Rules,
    pub(super) max_body_bytes: usize,
}

struct Route {
    method: &'static str,
    pattern: Arc<str>,
    /// The pattern's segments, with `None` for a parameter.
    literals: Vec<Option<String>>,
    priority: Priority,
    handler: Handler,
    meters: Meters,
}

/// A handler's future with its type hidden. Wrapping it in an `async` block would store it twice.
trait Answering: Send {
    fn poll_response(self: Pin<&mut Self>, context: &mut Context) -> Poll<Response>;
}

impl<F: Future<Output: IntoResponse> + Send> Answering for F {
    fn poll_response(self: Pin<&mut Self>, context: &mut Context) -> Poll<Response> {
        self.poll(context).map(IntoResponse::into_response)
    }
}

struct Meters {
    /// For 2xx, 3xx, 4xx and 5xx.
    by_class: [Counter; 4],
    latency: Histogram,
}

impl Meters {
    fn new(route: &str) -> Self {
        let count = |status| {
            Counter::new("bidloop_http_requests_total", "HTTP requests run.", &[("route", route), ("status", status)])
        };
        let help = "Time from reading an HTTP request to having its response.";
        let latency = Histogram::of_times("bidloop_http_request_seconds", help, &[("route", route)]);
        Self { by_class: ["2xx", "3xx", "4xx", "5xx"].map(count), latency }
    }
}

impl<State: Clone + Send + Sync + 'static> Router<State> {
    /// A router with no routes, which takes bodies of up to 1 MiB.
    pub fn new(state: State) -> Self {
        let unmatched = Meters::new("none");
        Self { state, routes: Vec::new(), guard: None, unmatched, rules: Rules::default(), max_body_bytes: 1 << 20 }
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
        mut self,
        method: &'static str,
        pattern: &str,
        handler: impl Fn(State, Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let state = self.state.clone();
        let handler: Handler = Box::new(move |request| Box::pin(handler(state.clone(), request)));
        let (literals, meters) = (literals(pattern), Meters::new(pattern));
        self.add(Route { method, pattern: pattern.into(), literals, priority: Priority::Normal, handler, meters });
        self
    }

    fn add(&mut self, route: Route) {
        let is_taken = self.routes.iter().any(|old| old.method == route.method && old.literals == route.literals);
        assert!(!is_taken, "{} {} has a route already; remove one of the two", route.method, route.pattern);
        self.routes.push(route);
    }

    /// Sets how the route that was added last fares under overload.
    #[must_use]
    pub fn priority(mut self, priority: Priority) -> Self {
        self.routes.last_mut().expect("a route before its priority").priority = priority;
        self
    }

    /// Adds the routes of a router with another state. This router's guard and limits apply to them.
    #[must_use]
    pub fn merge<Other>(mut self, other: Router<Other>) -> Self {
        assert!(other.guard.is_none(), "merging would drop a guard; guard the outer router instead");
        other.routes.into_iter().for_each(|route| self.add(route));
        self
    }

    /// Shows every request to `guard` first. If it returns a response, no handler runs.
    #[must_use]
    pub fn guard(mut self, guard: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        let earlier = self.guard.take();
        self.guard = Some(Box::new(move |request| {
            earlier.as_ref().and_then(|earlier| earlier(request)).or_else(|| guard(request))
        }));
        self
    }

    /// Larger bodies get a 413.
    #[must_use]
    pub fn body_limit(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// Changes the timeouts. Replies always leave in request order.
    #[must_use]
    pub fn timeouts(self, rules: Rules) -> Self {
        Self { rules: Rules { order: self.rules.order, ..rules }, ..self }
    }

    /// Notes the request's route in it. This runs on the worker, which needs the priority.
    pub(super) fn assign(&self, request: &mut Request) -> Priority {
        let (method, path) = (request.method(), request.path());
        let takes_method = |route: &Route| route.method == method || (route.method, method) == ("GET", "HEAD");
        let matching = self.routes.iter().enumerate().filter(|(_, route)| takes_method(route) && route.matches(path));
        let Some((index, route)) = matching.min_by(|(_, a), (_, b)| a.vagueness().cmp(b.vagueness())) else {
            return Priority::Normal;
        };
        request.route = Some((index, route.pattern.clone()));
        route.priority
    }

    pub(super) async fn answer(&self, request: Request) -> Response {
        let (route, received) = (request.route.as_ref().map(|(index, _)| &self.routes[*index]), request.received);
        let response = match (self.guard.as_ref().and_then(|guard| guard(&request)), route) {
            (Some(refusal), _) => refusal,
            (None, Some(route)) => {
                let mut answering = (route.handler)(request);
                poll_fn(move |context| answering.as_mut().poll_response(context)).await
            }
            (None, None) => self.explain_miss(&request),
        };
        let meters = route.map_or(&self.unmatched, |route| &route.meters);
        meters.by_class[usize::from(response.status() / 100 - 2)].add(1);
        meters.latency.record_time(received.elapsed());
        response
    }

    fn explain_miss(&self, request: &Request) -> Response {
        let mut allowed =
            Vec::from_iter(self.routes.iter().filter(|route| route.matches(request.path())).map(|route| route.method));
        allowed.extend(allowed.contains(&"GET").then_some("HEAD"));
        allowed.sort_unstable();
        allowed.dedup();
        match allowed.join(", ").as_str() {
            _ if request.path() == "*" => Response::empty(204),
            "" => Response::text(404, "not found"),
            allowed => Response::text(405, format_args!("this path takes {allowed}")).header("allow", allowed),
        }
    }
}

fn literals(pattern: &str) -> Vec<Option<String>> {
    assert!(pattern.starts_with('/'), "the route {pattern} must start with a slash");
    let literal = |part: &str| {
        let name = part.strip_prefix('{').and_then(|part| part.strip_suffix('}'));
        let is_valid = name != Some("") && !name.unwrap_or(part).contains(['{', '}', '*', '?', '#']);
        assert!(is_valid, "in the route {pattern}, each segment must be plain text or one whole {{name}}");
        name.is_none().then(|| part.to_owned())
    };
    segments(pattern).map(literal).collect()
}

impl Route {
    fn matches(&self, path: &str) -> bool {
        if self.literals.iter().all(Option::is_some) {
            return *self.pattern == *path;
        }
        let mut parts = segments(path);
        let fits = |literal: &Option<String>| {
            parts.next().is_some_and(|part| literal.as_ref().map_or(!part.is_empty(), |literal| literal == part))
        };
        self.literals.iter().all(fits) && parts.next().is_none()
    }

    /// Orders matching routes: literals before parameters, and HEAD's own route before GET's.
    fn vagueness(&self) -> impl Iterator<Item = bool> {
        self.literals.iter().map(Option::is_none).chain([self.method == "GET"])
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
        Box::pin(async { response.await.unwrap_or_else(IntoResponse::into_response) })
    }
}
