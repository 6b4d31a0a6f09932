use serde_json::json;
use tracing_subscriber::fmt::{
    format::Writer,
    time::{FormatTime, SystemTime},
};

/// A line in the log's format that no filter hides. It does not go through `tracing`, which may be
/// what has panicked.
pub fn own_line(level: &str, message: &str, json: bool) -> String {
    let mut time = String::new();
    // Writing to a string cannot fail.
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    if json {
        let fields = json!({ "message": message });
        let line =
            json!({ "timestamp": time, "level": level, "fields": fields, "target": "tower_reply" });
        format!("{line}\n")
    } else {
        format!("{time} {level:>5} tower_reply: {message}\n")
    }
}
