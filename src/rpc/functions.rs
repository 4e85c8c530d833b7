//! The registry. Any thread may register or look up; functions run on the business threads.
//!
//! A look-up holds the read lock for one search, and never while a function runs.

use std::any::Any;
use std::future::{Future, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::task::Poll;

use super::arguments::{self, Arguments, Callable};
use super::fault::Fault;
use super::format::Format;
use super::outcome::Outcome;
use crate::engine::unblock;

/// A call under way. It ends with the buffer that it was given, and the result appended.
pub(super) type CallFuture = Pin<Box<dyn Future<Output = Result<Vec<u8>, Fault>> + Send>>;
type Start = Box<dyn Fn(Call) -> Result<CallFuture, Fault> + Send + Sync>;

/// Sorted by [`order_of`] their names.
#[derive(Default)]
struct Table(Vec<Arc<Function>>);

/// The length comes first, so that a search seldom has to compare any text.
fn order_of(name: &str) -> (usize, &str) {
    (name.len(), name)
}

impl Table {
    /// Where the function is, or else where it belongs.
    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by_key(&order_of(name), |function| order_of(&function.name))
    }

    fn get(&self, name: &str) -> Option<&Arc<Function>> {
        self.position(name).ok().map(|position| &self.0[position])
    }

    fn insert(&mut self, function: Arc<Function>) {
        match self.position(&function.name) {
            Ok(position) => self.0[position] = function,
            Err(position) => self.0.insert(position, function),
        }
    }
}

/// Functions by name. Clones share one registry, which may change while it is being served.
///
/// A name is `namespace/function`. Names for the parameters may follow it, for listings to show.
/// Trailing `Option` parameters may be left out by the caller.
///
/// ```
/// use bidloop::rpc::{Fault, Functions};
///
/// async fn divide(a: i64, b: i64) -> Result<i64, Fault> {
///     a.checked_div(b).ok_or(Fault::invalid("b must not be 0"))
/// }
///
/// let functions = Functions::default();
/// functions.add("math/divide a b", "Divides a by b.", divide).read_only();
/// functions.add_blocking("notes/save text", "Saves a note.", |text: String| std::fs::write("note", text));
/// ```
#[derive(Clone, Default)]
pub struct Functions(Arc<RwLock<Table>>);

/// A function that has just been added.
pub struct Registered(Arc<Function>);

pub(super) struct Function {
    pub(super) name: String,
    pub(super) parameters: Vec<String>,
    pub(super) doc: String,
    pub(super) kind: Kind,
    read_only: AtomicBool,
    start: Start,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Async,
    Blocking,
    Lua,
}

pub(super) struct Call<'a> {
    pub(super) name: &'a str,
    pub(super) format: Format,
    pub(super) arguments: &'a [u8],
    pub(super) output: Vec<u8>,
}

impl Functions {
    /// Adds an async function, which must not block its thread.
    ///
    /// # Panics
    /// If the name is malformed or taken.
    pub fn add<A, F, const KIND: u8>(&self, name: &str, doc: &str, function: F) -> Registered
    where
        A: Arguments,
        F: Callable<A, Output: Future<Output: Outcome<KIND>> + Send + 'static>,
    {
        self.insert(A::COUNT, name, doc, Kind::Async, move |Call { name, format, arguments, mut output }| {
            let (arguments, memory) = arguments::decode(name, format, arguments)?;
            let running = function.call(arguments);
            Ok(Box::pin(async move {
                running.await.write(format, &mut output)?;
                drop(memory);
                Ok(output)
            }))
        })
    }

    /// Adds a function that may block. It runs on the blocking pool.
    ///
    /// # Panics
    /// If the name is malformed or taken.
    pub fn add_blocking<A, F, const KIND: u8>(&self, name: &str, doc: &str, function: F) -> Registered
    where
        A: Arguments,
        F: Callable<A, Output: Outcome<KIND>>,
    {
        let function = Arc::new(function);
        self.insert(A::COUNT, name, doc, Kind::Blocking, move |Call { name, format, arguments, mut output }| {
            let (arguments, memory) = arguments::decode(name, format, arguments)?;
            let function = function.clone();
            let done = unblock(move || {
                unless_it_panics(|| function.call(arguments).write(format, &mut output))??;
                drop(memory);
                Ok(output)
            });
            Ok(Box::pin(async { done.await.map_err(Fault::busy)? }))
        })
    }

    pub(super) fn insert(
        &self,
        parameter_count: usize,
        signature: &str,
        doc: &str,
        kind: Kind,
        start: impl Fn(Call) -> Result<CallFuture, Fault> + Send + Sync + 'static,
    ) -> Registered {
        let mut function = Function::new(signature, doc, kind, start).unwrap_or_else(|fault| panic!("{fault}"));
        for index in function.parameters.len()..parameter_count {
            function.parameters.push(format!("arg{}", index + 1));
        }
        let function = Arc::new(function);
        let mut table = self.write();
        assert!(table.get(&function.name).is_none(), "there is already a function {}", function.name);
        table.insert(function.clone());
        Registered(function)
    }

    /// Replaces all the Lua functions at once.
    pub(super) fn replace_lua(&self, functions: Vec<Function>) -> Result<(), String> {
        let mut table = self.write();
        let is_taken = |new: &&Function| table.get(&new.name).is_some_and(|old| old.kind != Kind::Lua);
        if let Some(function) = functions.iter().find(is_taken) {
            return Err(format!("{}.lua has the name of a built-in function; rename it", function.name));
        }
        table.0.retain(|function| function.kind != Kind::Lua);
        for function in functions {
            table.insert(Arc::new(function));
        }
        Ok(())
    }

    /// Every function's name, in order.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.read().0.iter().map(|function| function.name.clone()));
        names.sort();
        names
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<Function>> {
        self.read().get(name).cloned()
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registered {
    /// Declares that it changes nothing, so that HTTP may call it with GET as well as POST.
    pub fn read_only(self) {
        self.0.declare_read_only(true);
    }
}

impl Function {
    pub(super) fn new(
        signature: &str,
        doc: &str,
        kind: Kind,
        start: impl Fn(Call) -> Result<CallFuture, Fault> + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let mut words = signature.split_whitespace().map(str::to_owned);
        let name = words.next().unwrap_or_default();
        let parameters: Vec<String> = words.collect();
        let Some((namespace, function)) = name.split_once('/') else {
            return Err(format!("the name {name:?} is not `namespace/function`"));
        };
        check_word(namespace)?;
        check_word(function)?;
        for parameter in &parameters {
            check_word(parameter)?;
        }
        Ok(Self { name, parameters, doc: doc.into(), kind, read_only: AtomicBool::new(false), start: Box::new(start) })
    }

    pub(super) fn declare_read_only(&self, read_only: bool) {
        self.read_only.store(read_only, Relaxed);
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.read_only.load(Relaxed)
    }

    /// Runs the function, and appends its result to `output`.
    pub(super) async fn call(&self, format: Format, arguments: &[u8], output: Vec<u8>) -> Result<Vec<u8>, Fault> {
        let mut running = unless_it_panics(|| (self.start)(Call { name: &self.name, format, arguments, output }))??;
        poll_fn(|context| match unless_it_panics(|| running.as_mut().poll(context)) {
            Ok(poll) => poll,
            Err(fault) => Poll::Ready(Err(fault)),
        })
        .await
    }
}

/// A name stands unescaped in URLs and as an EDN symbol.
pub(super) fn check_word(word: &str) -> Result<(), String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_.!?*+&".contains(character);
    if word.starts_with(|first: char| first != '.') && word.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!("{word:?} cannot be a name; use ASCII letters, digits, `-`, `_` and `.`"))
}

fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic: Box<dyn Any + Send>| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Fault::failed(format_args!("the function panicked: {}", message.unwrap_or("no message")))
    })
}
