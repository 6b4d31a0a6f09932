//! The answers to commands and directives, and their descriptions.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// The first line of `/help`.
    HELP_HEADING = Line::text("help_heading", "Commands:");
    /// Describes `/new` in `/help` and in menus.
    HELP_NEW = Line::text("help_new", "Start a new conversation").required().with_max_chars(100);
    /// Describes `/stop` in `/help` and in menus.
    HELP_STOP = Line::text("help_stop", "Stop the reply").required().with_max_chars(100);
    /// Describes `/status` in `/help` and in menus.
    HELP_STATUS = Line::text(
        "help_status",
        "Show the settings and the status",
    ).required().with_max_chars(100);
    /// Describes `/compact` in `/help` and in menus.
    HELP_COMPACT = Line::text(
        "help_compact",
        "Summarise the conversation so far",
    ).required().with_max_chars(100);
    /// Describes `/whoami` in `/help` and in menus.
    HELP_WHOAMI = Line::text("help_whoami", "Show your id").required().with_max_chars(100);
    /// Describes `/help` in `/help` and in menus.
    HELP_HELP = Line::text("help_help", "List the commands").required().with_max_chars(100);
    /// Describes `/start` in menus.
    HELP_START = Line::text("help_start", "Say hello").required().with_max_chars(100);
    /// Describes `/think` in `/help` and in menus.
    HELP_THINK = Line::text(
        "help_think",
        "Set how hard the model thinks",
    ).required().with_max_chars(100);
    /// Describes `/verbose` in `/help` and in menus.
    HELP_VERBOSE = Line::text(
        "help_verbose",
        "Show tool results and model switches",
    ).required().with_max_chars(100);
    /// Describes `/reasoning` in `/help` and in menus.
    HELP_REASONING = Line::text(
        "help_reasoning",
        "Show the model's reasoning",
    ).required().with_max_chars(100);
    /// Describes `/elevated` in `/help` and in menus.
    HELP_ELEVATED = Line::text(
        "help_elevated",
        "Allow elevated actions",
    ).required().with_max_chars(100);
    /// Describes `/model` in `/help` and in menus.
    HELP_MODEL = Line::text("help_model", "Choose the model").required().with_max_chars(100);
    /// What follows `/model` in `/help`.
    HELP_MODEL_ARGUMENTS = Line::text("help_model_arguments", "name[@profile]");
    /// The answer to `/new`.
    NEW_CONVERSATION = Line::text("new_conversation", "Started a new conversation.");
    /// The answer to `/stop`.
    STOPPED = Line::text("stopped", "Stopped.");
    /// The answer to `/stop` when nothing was running.
    NOTHING_TO_STOP = Line::text("nothing_to_stop", "There is nothing of yours to stop.");
    /// The answer to `/compact`.
    COMPACTED = Line::text(
        "compacted",
        "Compacted the conversation into a summary (exchanges: {count}).",
    );
    /// The answer to `/compact` when the history is empty.
    NOTHING_TO_COMPACT = Line::text("nothing_to_compact", "There is nothing to compact.");
    /// The answer to `/whoami`.
    WHOAMI = Line::text("whoami", "Id: {id}\nRole: {role}\nChannel: {channel}\nChat: {chat}");
    /// Its last line in a thread.
    WHOAMI_THREAD = Line::text("whoami_thread", "Thread: {thread}");
    /// The `{role}` of a guest.
    ROLE_GUEST = Line::text("role_guest", "guest");
    /// The `{role}` of a member.
    ROLE_MEMBER = Line::text("role_member", "member");
    /// The `{role}` of an owner.
    ROLE_OWNER = Line::text("role_owner", "owner");
    /// A command is disabled.
    COMMAND_OFF = Line::text("command_off", "/{command} is turned off.");
    /// A command is for owners.
    COMMAND_FOR_OWNERS = Line::text(
        "command_for_owners",
        "Only an owner of this bot may use /{command}.",
    );
    /// A command is for members and owners.
    COMMAND_NOT_FOR_GUESTS = Line::text("command_not_for_guests", "Guests may not use /{command}.");
    /// A guest used a command that would change what a group shares.
    COMMAND_NOT_IN_GROUPS = Line::text(
        "command_not_in_groups",
        "In a group, guests may not use /{command}.",
    );
    /// A directive has a value that it does not take.
    WRONG_VALUE = Line::text(
        "wrong_value",
        "\"{value}\" is not a value of /{command}. Choices: {choices}.",
    );
    /// A question stood beside such a value.
    REST_NOT_SENT = Line::text(
        "rest_not_sent",
        "The rest of your message was not sent to the model.",
    );
    /// The answer to `/think` with a value.
    THINK_SET = Line::text("think_set", "Thinking is now {value}.");
    /// The answer to `/think` alone.
    THINK_IS = Line::text("think_is", "Thinking is {value}. Choices: {choices}.");
    /// The same when no level was chosen.
    THINK_IS_DEFAULT = Line::text(
        "think_is_default",
        "Thinking is the model's default. Choices: {choices}.",
    );
    /// The answer to `/verbose` with a value.
    VERBOSE_SET = Line::text("verbose_set", "Verbose is now {value}.");
    /// The answer to `/verbose` alone.
    VERBOSE_IS = Line::text("verbose_is", "Verbose is {value}. Choices: {choices}.");
    /// The answer to `/reasoning` with a value.
    REASONING_SET = Line::text("reasoning_set", "Reasoning is now {value}.");
    /// The answer to `/reasoning` alone.
    REASONING_IS = Line::text("reasoning_is", "Reasoning is {value}. Choices: {choices}.");
    /// The answer to `/elevated` with a value.
    ELEVATED_SET = Line::text("elevated_set", "Elevated is now {value}.");
    /// The answer to `/elevated` alone.
    ELEVATED_IS = Line::text("elevated_is", "Elevated is {value}. Choices: {choices}.");
    /// The answer to `/model` with a value.
    MODEL_SET = Line::text("model_set", "Model is now {value}.");
    /// The answer to `/model` alone.
    MODEL_IS = Line::text("model_is", "Model is {value}. Choices: {choices}.");
    /// The same when the model is not known.
    MODEL_CHOICES = Line::text("model_choices", "Choices: {choices}.");
    /// The `{choices}` of `/model` when no list limits it.
    ANY_MODEL = Line::text("any_model", "provider/model");
    /// The first line of `/status`.
    STATUS_VERSION = Line::text("status_version", "tower-reply {version}");
    /// The think level, in `/status`.
    STATUS_THINK = Line::text("status_think", "Think: {value}");
    /// The verbose level, in `/status`.
    STATUS_VERBOSE = Line::text("status_verbose", "Verbose: {value}");
    /// The queue's mode and this chat's waiting messages, in `/status`.
    STATUS_QUEUE = Line::text("status_queue", "Queue: {mode} (depth {count})");
    /// The model, in the full `/status`.
    STATUS_MODEL = Line::text("status_model", "Model: {model}");
    /// The kind and the id of its credential.
    STATUS_PROFILE = Line::text("status_profile", "{kind} ({id})");
    /// The model that answered in its place.
    STATUS_FALLBACK = Line::text("status_fallback", "Fallback: {model}");
    /// The session's tokens.
    STATUS_TOKENS = Line::text("status_tokens", "Tokens: {input} in / {output} out");
    /// The session's cached tokens.
    STATUS_CACHE = Line::text("status_cache", "Cache: {read} read / {written} written");
    /// The tokens of the last turn.
    STATUS_CONTEXT = Line::text("status_context", "Context: {used}");
    /// The same when the model's context size is known.
    STATUS_CONTEXT_OF = Line::text("status_context_of", "Context: {used}/{size} ({percent}%)");
    /// How often the history was summarised.
    STATUS_COMPACTIONS = Line::text("status_compactions", "Compactions: {count}");
    /// The session's name.
    STATUS_SESSION = Line::text("status_session", "Session: {name}");
    /// The time since its last message, under a minute.
    STATUS_SECONDS = Line::text("status_seconds", "updated {count}s ago");
    /// The same under an hour.
    STATUS_MINUTES = Line::text("status_minutes", "updated {count}m ago");
    /// The same under two days.
    STATUS_HOURS = Line::text("status_hours", "updated {count}h ago");
    /// The same from two days.
    STATUS_DAYS = Line::text("status_days", "updated {count}d ago");
}
