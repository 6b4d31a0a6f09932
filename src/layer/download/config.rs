use serde::{Deserialize, Serialize};

/// The settings of a [`DownloadLayer`](super::DownloadLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DownloadConfig {
    /// How many images of one message are fetched: 10 by default. Zero fetches none.
    #[serde(alias = "maxImages")]
    pub max_images: usize,
    /// How many other files of one message are fetched for a [reader](crate::turn::FileReader): 10
    /// by default.
    #[serde(alias = "maxFiles")]
    pub max_files: usize,
    /// The size of the largest image, unless a reader takes larger ones: 3.5 MB by default. A
    /// provider leaves out the images that would take a request past its API's limits.
    #[serde(alias = "maxImageBytes")]
    pub max_image_bytes: usize,
    /// The memory for the files of all running turns: 256 MiB by default. Past it a message with
    /// files waits. See [`DownloadBudget`](super::DownloadBudget).
    #[serde(alias = "maxTotalImageBytes")]
    pub max_total_image_bytes: usize,
    /// With `false`, nobody is told of the files that stay references. That is for an inner service
    /// that reads them itself.
    pub notices: bool,
}

impl Default for DownloadConfig {
    fn default() -> Self {
        Self {
            max_images: 10,
            max_files: 10,
            max_image_bytes: 3_500_000,
            max_total_image_bytes: 256 << 20,
            notices: true,
        }
    }
}
