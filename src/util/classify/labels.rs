//! The machine-readable names that providers give their errors.

use crate::message::ErrorClass::{
    self, Auth, Billing, ContextOverflow, Format, ModelNotFound, RateLimit,
};

/// Where providers put machine-readable names for an error.
pub(super) const LABEL_FIELDS: &[&str] = &[
    "/code",
    "/type",
    "/status",
    "/details/error_code",
    "/metadata/error_type",
    "/metadata/limit_source",
];

/// Labels that settle the class whatever the status. The first row that matches wins.
pub(super) const DECISIVE_LABELS: &[(ErrorClass, &[&str])] = &[
    (RateLimit, &["openrouter_in_flight_budget"]),
    (
        Billing,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "organization_usage_limit_exceeded",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "api_key_spend_limit_exceeded",
            "billing_hard_limit_reached",
            "enforced_spend_limit_reached",
            "billing_error",
            "budget_exceeded",
        ],
    ),
    (
        ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "request_too_large",
        ],
    ),
    (Format, &["content_policy_violation", "content_filter"]),
    // The Responses API reports these under a 200, with no status to go by.
    (
        Format,
        &[
            "bio_policy",
            "empty_image_file",
            "failed_to_download_image",
            "image_content_policy_violation",
            "image_file_not_found",
            "image_file_too_large",
            "image_parse_error",
            "image_too_large",
            "image_too_small",
            "invalid_base64_image",
            "invalid_image",
            "invalid_image_format",
            "invalid_image_mode",
            "invalid_image_url",
            "invalid_prompt",
            "unsupported_image_media_type",
        ],
    ),
    (ModelNotFound, &["model_not_found"]),
    (Auth, &["invalid_api_key", "API_KEY_INVALID"]),
];

/// The status that a label stands for, for an error that comes inside a 200.
pub(super) const IMPLIED_STATUSES: &[(u16, &[&str])] = &[
    (401, &["authentication_error", "authentication"]),
    (
        403,
        &["permission_error", "permission_denied", "PERMISSION_DENIED"],
    ),
    (404, &["not_found_error", "NOT_FOUND"]),
    (
        429,
        &[
            "rate_limit_error",
            "rate_limit_exceeded",
            "slow_down",
            "RESOURCE_EXHAUSTED",
        ],
    ),
    (504, &["timeout_error", "timeout", "DEADLINE_EXCEEDED"]),
    (529, &["overloaded_error"]),
    (
        503,
        &[
            "server_is_overloaded",
            "unavailable_error",
            "provider_unavailable",
            "UNAVAILABLE",
        ],
    ),
    (500, &["api_error", "server_error"]),
    (400, &["invalid_request_error", "INVALID_ARGUMENT"]),
];
