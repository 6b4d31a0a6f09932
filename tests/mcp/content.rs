//! What the model gets of a result.

use serde_json::{Value, json};
use tower_reply::{
    message::{MediaKind, MediaSource},
    tools::ToolOutput,
};

use crate::{
    scripted::{Act, Era, Scripted},
    support::call,
};

async fn output(result: Value) -> ToolOutput {
    let hotel = Scripted::new("hotel", Era::Modern, &["show"]);
    hotel.on("show", Act::Result(result));
    call(&hotel.start().await, "show").await.unwrap()
}

fn texts(texts: &[&str]) -> Value {
    let block = |text| json!({ "type": "text", "text": text });
    texts.iter().map(block).collect()
}

#[tokio::test(start_paused = true)]
async fn structured_content_is_added_unless_the_text_repeats_it() {
    let cases: [(&[&str], _, _); 6] = [
        (&[], json!({ "free": 2 }), r#"{"free":2}"#),
        (
            &["{ \"free\": 2 }"],
            json!({ "free": 2 }),
            "{ \"free\": 2 }",
        ),
        (&["Found."], json!({ "free": 2 }), "Found.\n{\"free\":2}"),
        (&["two"], json!({ "result": "two" }), "two"),
        (&["a", "1"], json!({ "result": ["a", 1] }), "a\n1"),
        (&[], json!({ "result": [] }), r#"{"result":[]}"#),
    ];
    for (content, structured, expected) in cases {
        let result = json!({ "content": texts(content), "structuredContent": structured });
        assert_eq!(output(result).await.text, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_tool_gives_an_error_result() {
    let failed = output(json!({ "content": texts(&["No such room."]), "isError": true })).await;
    assert_eq!(failed, ToolOutput::error("No such room."));
    let silent = output(json!({ "content": [], "isError": true })).await;
    assert_eq!(
        silent,
        ToolOutput::error("The tool failed, and gave no reason.")
    );
}

#[tokio::test(start_paused = true)]
async fn links_and_text_resources_are_text() {
    let output = output(json!({ "content": [
        { "type": "resource_link", "name": "Map", "uri": "http://map.test/1", "description": "Floor 1" },
        { "type": "resource", "resource": { "uri": "hotel://rules", "text": "No pets." } },
    ] }))
    .await;
    let expected = "[Link: Map <http://map.test/1>] Floor 1\n[Resource <hotel://rules>]\nNo pets.";
    assert_eq!(output, ToolOutput::text(expected));
}

#[tokio::test(start_paused = true)]
async fn images_sounds_and_blobs_are_files() {
    let output = output(json!({ "content": [
        { "type": "image", "mimeType": "image/jpeg", "data": "iVBORw==" },
        { "type": "audio", "mimeType": "audio/ogg; codecs=opus", "data": "YQ" },
        { "type": "resource", "resource": { "uri": "file:///a/my \"bill\".pdf?x", "mimeType": "a/b\r\nX: y", "blob": "Yg==" } },
        { "type": "image", "mimeType": "image/png", "data": "not base64!" },
    ] }))
    .await;
    let files = output.files.iter();
    let files: Vec<_> = files
        .map(|file| (file.kind(), file.media_type().unwrap(), file.name()))
        .collect();
    let expected = [
        (MediaKind::Image, "image/png", None),
        (MediaKind::Audio, "audio/ogg", None),
        (
            MediaKind::File,
            "application/octet-stream",
            Some("my__bill_.pdf"),
        ),
    ];
    assert_eq!(files, expected);
    assert_eq!(output.files[2].source(), &MediaSource::Bytes("b".into()));
    assert_eq!(
        output.text,
        "[A part was left out: it is not valid base64.]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_has_at_most_sixteen_files() {
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "YQ==" });
    let output = output(json!({ "content": vec![image; 17] })).await;
    assert_eq!(output.files.len(), 16);
    assert_eq!(
        output.text,
        "[A part was left out: there are too many files.]"
    );
}

#[tokio::test(start_paused = true)]
async fn the_audience_marks_text_for_the_user_and_keeps_files_from_them() {
    let to = |audience: &[&str]| json!({ "audience": audience });
    let output = output(json!({ "content": [
        { "type": "text", "text": "one", "annotations": to(&["user"]) },
        { "type": "text", "text": "two", "annotations": to(&["user", "assistant"]) },
        { "type": "image", "mimeType": "image/png", "data": "YQ==", "annotations": to(&["assistant"]) },
        { "type": "image", "mimeType": "image/png", "data": "YQ==", "annotations": to(&["user"]) },
    ] }))
    .await;
    let left_out = "[A part was left out: it is a file that is not meant for the user.]";
    assert_eq!(output.text, format!("[For the user] one\ntwo\n{left_out}"));
    assert_eq!(output.files.len(), 1);
}
