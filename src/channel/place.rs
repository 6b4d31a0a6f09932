use serde::Deserialize;

/// A location that someone shared.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    #[serde(alias = "title")]
    name: Option<String>,
    address: Option<String>,
    latitude: Option<f64>,
    longitude: Option<f64>,
}

impl Place {
    /// What a model reads of it.
    pub(super) fn describe(self) -> String {
        let point = (self.latitude.zip(self.longitude)).map(|(lat, long)| format!("{lat}, {long}"));
        let parts: Vec<_> = [self.name, self.address, point]
            .into_iter()
            .flatten()
            .collect();
        format!("[Location: {}]", parts.join("; "))
    }
}
