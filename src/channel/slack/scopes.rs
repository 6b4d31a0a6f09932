//! Names the scopes that an app lacks.

/// Each scope, and what fails without it. The rarer ones are logged when they are first missed.
const NEEDED: [(&str, &str); 7] = [
    ("chat:write", "it cannot answer"),
    ("app_mentions:read", "mentions may not reach it"),
    ("im:history", "direct messages do not reach it"),
    (
        "channels:history",
        "it cannot read threads in public channels",
    ),
    (
        "groups:history",
        "it cannot read threads in private channels",
    ),
    ("files:read", "it cannot open files"),
    ("users:read", "it knows people only by their ids"),
];

/// A sentence for each scope that is not among the `granted` ones, which have commas between.
pub(super) fn problems(granted: &str) -> Vec<String> {
    let lacks = |(scope, _): &(&str, &str)| granted.split(',').all(|it| it.trim() != *scope);
    let problem = |(scope, loss)| {
        format!(
            "The bot lacks the scope `{scope}`, so {loss}. Add it under OAuth & Permissions, and \
             reinstall the app."
        )
    };
    NEEDED.into_iter().filter(lacks).map(problem).collect()
}
