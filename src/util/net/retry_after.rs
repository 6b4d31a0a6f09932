use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

/// The wait that a response asks for: `retry-after-ms`, else `retry-after` in seconds or as a date.
///
/// A value that is zero, in the past or unreadable gives `None`.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    let name = header::RETRY_AFTER.as_str();

    let in_millis = || seconds(text("retry-after-ms")?.parse::<f64>().ok()? / 1000.0);
    let in_seconds = || seconds(text(name)?.parse().ok()?);
    let as_date = || {
        // Both dates are by the server's clock, so a wrong clock here does no harm.
        let now = date(header::DATE.as_str()).unwrap_or_else(SystemTime::now);
        seconds(date(name)?.duration_since(now).ok()?.as_secs_f64())
    };
    in_millis().or_else(in_seconds).or_else(as_date)
}

/// A positive number of seconds as a wait.
pub fn seconds(seconds: f64) -> Option<Duration> {
    (seconds.is_finite() && seconds > 0.0)
        .then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
