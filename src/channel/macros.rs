//! Shorthands for what every built-in platform writes alike.

/// Implements five methods of `Channel` by the inherent methods of the same names, which exist so
/// that a caller needs no import. One more asks the `Rest` in the given field, and
/// another calls `address_of`.
macro_rules! forward_to_inherent {
    ($($rest:ident).+) => {
        fn format(&self) -> $crate::markup::Format {
            self.format()
        }

        fn sink(&self) -> $crate::message::BoxSink {
            $crate::message::BoxSink::new(self.sink())
        }

        fn rate_limit(&self) -> $crate::rate_limit::RateLimitLayer {
            self.rate_limit()
        }

        fn downloader(&self) -> Option<$crate::download::Downloader> {
            Some(self.downloader())
        }

        fn identify(&self) -> $crate::channel::ChannelFuture<'_, String> {
            Box::pin(self.identify())
        }

        fn complete_address(
            &self,
            given: $crate::message::Address,
        ) -> $crate::channel::ChannelFuture<'_, $crate::message::Address> {
            Box::pin(async move { self.address_of(given.chat(), given.thread()).await })
        }

        fn refused_credentials(&self) -> Option<String> {
            self.$($rest).+.refusal()
        }
    };
}
pub(super) use forward_to_inherent;

/// Declares builder methods that each set one field to their argument.
macro_rules! setters {
    ($($(#[$doc:meta])* $method:ident($($field:ident).+: $type:ty);)+) => {$(
        $(#[$doc])*
        pub fn $method(mut self, value: $type) -> Self {
            self.$($field).+ = value;
            self
        }
    )+};
}
pub(super) use setters;
