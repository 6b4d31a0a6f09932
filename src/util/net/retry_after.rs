use std::time::Duration;

use http::{HeaderMap, header};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

/// The wait that a response names: `retry-after-ms`, else `retry-after` in seconds or as a date.
///
/// A value that is zero, in the past or unreadable names no wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name: &str| DateTimeParser::new().parse_timestamp(text(name)?).ok();
    let name = header::RETRY_AFTER.as_str();

    let in_millis = || seconds(text("retry-after-ms")?.parse::<f64>().ok()? / 1000.0);
    let in_seconds = || seconds(text(name)?.parse().ok()?);
    let as_date = || {
        // Both dates are by the server's clock, so a wrong clock here does no harm.
        let now = date(header::DATE.as_str()).unwrap_or_else(Timestamp::now);
        seconds(date(name)?.duration_since(now).as_secs_f64())
    };
    in_millis().or_else(in_seconds).or_else(as_date)
}

/// A positive number of seconds as a wait.
pub(crate) fn seconds(seconds: f64) -> Option<Duration> {
    (seconds.is_finite() && seconds > 0.0)
        .then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(headers: &[(&str, &str)]) -> Option<Duration> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        retry_after(&headers.collect())
    }

    #[test]
    fn milliseconds_come_before_seconds() {
        let both = [("retry-after-ms", "1500.5"), ("retry-after", "9")];
        assert_eq!(wait(&both), Some(Duration::from_micros(1_500_500)));
        let unreadable = [("retry-after-ms", "soon"), ("retry-after", "0.25")];
        assert_eq!(wait(&unreadable), Some(Duration::from_millis(250)));
    }

    #[test]
    fn a_date_is_measured_from_the_servers_clock() {
        let headers = [
            ("date", "Wed, 21 Oct 2015 07:28:00 GMT"),
            ("retry-after", "Wed, 21 Oct 2015 07:28:33 GMT"),
        ];
        assert_eq!(wait(&headers), Some(Duration::from_secs(33)));
        assert_eq!(wait(&headers[1..]), None);
    }

    #[test]
    fn odd_values_name_no_wait_and_huge_ones_saturate() {
        for value in ["0", "-3", "NaN", "inf", "", "tomorrow"] {
            assert_eq!(wait(&[("retry-after", value)]), None, "{value}");
        }
        assert_eq!(wait(&[("retry-after", "1e40")]), Some(Duration::MAX));
    }
}
