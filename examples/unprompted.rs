//! Sends a message that answers nothing, such as a reminder. The sink's stack is all that it takes.

use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{markup::Format, *};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let sink = ServiceBuilder::new()
        .chunk(Format::telegram())
        .per_request_retry()
        .service_fn(async |piece: Outbound| {
            assert_eq!(piece.text(), Some("The backup is <b>done</b>."));
            println!(
                "to chat {}: {}",
                piece.address().chat(),
                piece.text().unwrap_or_default()
            );
            Ok::<_, BoxError>(Receipt::new("17"))
        });

    let reminder = Delivery::markdown(Address::new("telegram", "42"), "The backup is **done**.");
    let receipts = sink.oneshot(reminder).await?;
    assert_eq!(receipts.sent()[0].message_id(), Some("17"));
    Ok(())
}
