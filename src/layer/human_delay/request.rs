use crate::{
    message::{Address, Outbound, PieceKind},
    turn::Turn,
};

/// A request that [`HumanDelayLayer`](super::HumanDelayLayer) can pause before.
///
/// Every method has a default, so `impl Paced for MyRequest {}` pauses before each request.
///
/// ```
/// use tower::ServiceBuilder;
/// use tower_reply::{Address, BoxError, HumanDelayLayer, human_delay::Paced};
///
/// struct Line { room: String, number: usize }
///
/// impl Paced for Line {
///     fn wants_pause(&self) -> bool {
///         self.number > 0
///     }
///
///     fn chat(&self) -> Option<Address> {
///         Some(Address::new("game", self.room.as_str()))
///     }
/// }
///
/// let speak = ServiceBuilder::new()
///     .layer(HumanDelayLayer::natural())
///     .service_fn(async |line: Line| Ok::<_, BoxError>(line.number));
/// # fn takes_lines(_: impl tower::Service<Line>) {}
/// # takes_lines(speak);
/// ```
#[diagnostic::on_unimplemented(
    message = "`HumanDelayLayer` does not know when to pause before a `{Self}`",
    note = "put the layer below `ChunkLayer`, where requests are `Outbound` pieces",
    note = "for a request type of your own, implement `Paced`"
)]
pub trait Paced: Send + 'static {
    /// Whether a pause comes before this request.
    fn wants_pause(&self) -> bool {
        true
    }

    /// The chat within which requests keep their order. With `None`, this request neither waits for
    /// another nor holds one up.
    fn chat(&self) -> Option<Address> {
        None
    }

    /// The turn whose stop ends the pause.
    fn turn(&self) -> Option<&Turn> {
        None
    }
}

impl Paced for Outbound {
    fn wants_pause(&self) -> bool {
        self.kind() == PieceKind::Block && self.follows_block()
    }

    fn chat(&self) -> Option<Address> {
        self.kind().keeps_order().then(|| self.address().clone())
    }

    fn turn(&self) -> Option<&Turn> {
        Some(Outbound::turn(self))
    }
}
