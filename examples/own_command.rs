//! A command of your own, answered without the model.

use tokio::sync::mpsc;
use tower::{ServiceExt, service_fn};
use tower_reply::{
    command::{Command, Commands, Invocation},
    markup::Format,
    *,
};

async fn count(call: Invocation) -> Result<Reply, BoxError> {
    let words = call.arguments().split_whitespace().count();
    Ok(Reply::text(format!("{words} words")))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut commands = Commands::default();
    commands.register(
        Command::new("count", count)
            .with_arguments("<text>")
            .with_help("Count words"),
    )?;

    let llm = service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("from the model")));
    let (post, mut chat) = mpsc::channel(8);
    let sink = service_fn(move |piece: Outbound| {
        let posted = piece.text().map(|text| post.try_send(text.to_owned()));
        async { posted.transpose().map(|_| Receipt::default()) }
    });
    let bot = DefaultStack::new(llm, sink, Format::plain())
        .with_commands(commands)
        .build();

    for (text, expected) in [
        ("/count one two three", "3 words"),
        ("/help", "Count words"),
    ] {
        bot.clone()
            .oneshot(Inbound::new(Address::new("demo", "1"), "ann", text))
            .await?;
        let answer = chat.try_recv()?;
        assert!(answer.contains(expected), "{answer}");
        println!("> {text}\n{answer}");
    }
    Ok(())
}
