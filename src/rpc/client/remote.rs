//! Remote functions that look like local ones.

/// Declares remote functions once, as the typed methods of a wrapper around a
/// [`Client`](crate::rpc::Client) or a [`Cluster`](crate::rpc::discovery::Cluster).
///
/// ```no_run
/// use bidloop::rpc::Client;
///
/// bidloop::remote! {
///     struct System(Client) {
///         fn timestamp() -> i64 = "system/timestamp";
///         fn sleep(ms: u64) -> u64 = "system/sleep";
///     }
/// }
///
/// let system = System(Client::connect("127.0.0.1:2104")?);
/// assert_eq!(system.sleep(20).wait()?, 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! remote {
    ($(#[$about:meta])* $visibility:vis struct $wrapper:ident($client:ty) {$(
        $(#[$doc:meta])* fn $method:ident($($parameter:ident: $kind:ty),* $(,)?) -> $result:ty = $name:literal;
    )*}) => {
        $(#[$about])*
        #[derive(Clone)]
        $visibility struct $wrapper($visibility $client);

        impl $wrapper {$(
            $(#[$doc])*
            $visibility fn $method(&self, $($parameter: $kind),*) -> $crate::rpc::Pending<$result> {
                self.0.call($name, ($($parameter,)*))
            }
        )*}
    };
}
