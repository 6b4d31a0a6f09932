//! Puts into words what a message shares besides its text and files.

use serde::Deserialize;
use serde_json::Value;

use super::{
    content::Content,
    entities::formatted,
    files::files_of,
    json::{object, string},
    markdown::{link, time},
    people::name_of,
};
use crate::channel::inbound::{Place, describe, items};

type Describe = fn(&Value, &mut Content) -> String;

/// Each field of a message that shares something, and what describes it.
const KINDS: [(&str, Describe); 12] = [
    ("audio", audio),
    ("checklist", checklist),
    ("contact", contact),
    ("dice", dice),
    ("game", game),
    ("giveaway", giveaway),
    ("giveaway_winners", giveaway_winners),
    ("invoice", invoice),
    ("paid_media", paid_media),
    ("poll", poll),
    ("story", |it, _| story(it)),
    ("suggested_post_info", suggested_post),
];

/// Adds a line to `content` for each thing that `message` shares, and the files of those.
pub(super) fn read(message: &Value, content: &mut Content) {
    content.push_line(&place(message).unwrap_or_default());
    for (key, describe) in KINDS {
        if let Some(shared) = object(message, key) {
            let line = describe(shared, content);
            content.push_line(&line);
        }
    }
}

/// Adds what the chat shows under a message: the preview of an address that is not in its text,
/// and buttons.
pub(super) fn read_extras(message: &Value, content: &mut Content) {
    let preview = &message["link_preview_options"];
    let address = string(&preview["url"]).filter(|address| !content.text.contains(address));
    if address.is_some() && preview["is_disabled"] != true {
        content.push_line(&describe("Link preview", [address]));
    }
    let rows = items(&message["reply_markup"]["inline_keyboard"]);
    let buttons: Vec<_> = rows.iter().flat_map(items).map(button).collect();
    if !buttons.is_empty() {
        content.push_line(&describe("Buttons", buttons));
    }
}

fn button(button: &Value) -> Option<String> {
    Some(link(button["text"].as_str()?, &button["url"]))
}

/// The `venue` or the `location` of `holder`. A venue is repeated as a location.
pub(super) fn place(holder: &Value) -> Option<String> {
    let point = object(holder, "location").or_else(|| object(&holder["venue"], "location"))?;
    let read = |value: &Value| Place::deserialize(value).unwrap_or_default();
    let mut place = read(&holder["venue"]).at(&read(point)).describe();
    if point["live_period"].is_number() {
        place += " [It is live, and you are not shown its moves]";
    }
    Some(place)
}

/// `value` between two pieces of text.
fn labelled(before: &str, value: &Value, after: &str) -> Option<String> {
    Some(format!("{before}{}{after}", string(value)?))
}

fn flag(value: &Value, words: &str) -> Option<String> {
    (value == true).then(|| words.to_owned())
}

fn names(label: &str, people: &Value) -> Option<String> {
    let names: Vec<_> = items(people).iter().filter_map(name_of).collect();
    (!names.is_empty()).then(|| format!("{label}{}", names.join(", ")))
}

/// `words`, and then any `notes` in brackets.
fn with_notes(words: Option<String>, notes: &[Option<String>]) -> Option<String> {
    let notes: Vec<_> = notes.iter().flatten().map(String::as_str).collect();
    match notes.is_empty() {
        true => words,
        false => Some(format!("{} ({})", words?, notes.join(", "))),
    }
}

fn price(amount: &Value, currency: &Value) -> Option<String> {
    let amount = amount.as_u64()?;
    Some(match currency.as_str()? {
        "XTR" => format!("{amount} Telegram Stars"),
        currency => format!("{amount} in the smallest unit of {currency}"),
    })
}

/// The tags of a piece of music. The file itself is an attachment.
pub(super) fn audio(audio: &Value, _: &mut Content) -> String {
    match [
        string(&audio["title"]),
        labelled("by ", &audio["performer"], ""),
    ] {
        [None, None] => String::new(),
        tags => describe("Audio", tags),
    }
}

fn checklist(list: &Value, _: &mut Content) -> String {
    let task = |task: &Value| {
        let who = name_of(&task["completed_by_user"]).or(name_of(&task["completed_by_chat"]));
        let state = match who {
            Some(name) => format!("done by {name}"),
            None if task["completion_date"].as_u64() > Some(0) => "done".to_owned(),
            None => "to do".to_owned(),
        };
        with_notes(formatted(task, "text", "text_entities"), &[Some(state)])
    };
    let title = formatted(list, "title", "title_entities");
    let tasks = items(&list["tasks"]).iter().map(task);
    describe("Checklist", [title].into_iter().chain(tasks))
}

fn contact(contact: &Value, _: &mut Content) -> String {
    const UNSEEN: [&str; 7] = ["BEGIN", "END", "VERSION", "PRODID", "N", "FN", "PHOTO"];
    let card = contact["vcard"].as_str().unwrap_or_default();
    // A long line of a vCard goes on after a line break and a space.
    let card = card.replace("\r\n", "\n").replace("\n ", "");
    let is_shown = |line: &&str| !UNSEEN.contains(&line.split([':', ';']).next().unwrap_or(line));
    let more = card.lines().filter(is_shown).map(|it| Some(it.to_owned()));
    let details = [name_of(contact), string(&contact["phone_number"])];
    describe("Contact", details.into_iter().chain(more))
}

fn dice(dice: &Value, _: &mut Content) -> String {
    let thrown = labelled("result ", &dice["value"], "");
    describe("Dice", [string(&dice["emoji"]), thrown])
}

fn game(game: &Value, content: &mut Content) -> String {
    content.files.extend(files_of(game).into_iter().take(1));
    let details = [
        string(&game["title"]),
        string(&game["description"]),
        formatted(game, "text", "text_entities"),
    ];
    describe("Game", details)
}

fn prizes(giveaway: &Value) -> [Option<String>; 5] {
    let months = &giveaway["premium_subscription_month_count"];
    [
        string(&giveaway["prize_description"]),
        labelled("", &giveaway["prize_star_count"], " Telegram Stars"),
        labelled("", months, " months of Telegram Premium"),
        labelled("number of winners: ", &giveaway["winner_count"], ""),
        time(&giveaway["winners_selection_date"]).map(|time| format!("the draw: {time}")),
    ]
}

fn giveaway(giveaway: &Value, _: &mut Content) -> String {
    let chats = names("for members of ", &giveaway["chats"]);
    describe("Giveaway", prizes(giveaway).into_iter().chain([chats]))
}

fn giveaway_winners(giveaway: &Value, _: &mut Content) -> String {
    let result = [
        names("won by ", &giveaway["winners"]),
        flag(&giveaway["was_refunded"], "cancelled"),
    ];
    describe("Ended giveaway", prizes(giveaway).into_iter().chain(result))
}

fn invoice(invoice: &Value, _: &mut Content) -> String {
    let details = [
        string(&invoice["title"]),
        string(&invoice["description"]),
        price(&invoice["total_amount"], &invoice["currency"]),
    ];
    describe("Invoice", details)
}

fn paid_media(paid: &Value, content: &mut Content) -> String {
    let media = items(&paid["paid_media"]);
    let files: Vec<_> = media.iter().flat_map(files_of).collect();
    let locked = media.len().saturating_sub(files.len());
    content.files.extend(files);
    let details = [
        labelled("", &paid["star_count"], " Telegram Stars"),
        (locked > 0).then(|| format!("{locked} locked, and not shown to you")),
    ];
    describe("Paid media", details)
}

fn poll(poll: &Value, content: &mut Content) -> String {
    let mut details = vec![
        formatted(poll, "question", "question_entities"),
        formatted(poll, "description", "description_entities"),
        poll_media(&poll["media"], content),
    ];
    let correct = items(&poll["correct_option_ids"]);
    for (index, option) in items(&poll["options"]).iter().enumerate() {
        // Zero may mean that the count is not known.
        let votes = option["voter_count"].as_u64().filter(|votes| *votes > 0);
        let notes = [
            poll_media(&option["media"], content),
            votes.map(|votes| format!("votes: {votes}")),
            correct.contains(&index.into()).then(|| "correct".into()),
        ];
        details.push(with_notes(string(&option["text"]), &notes));
    }
    let explanation = formatted(poll, "explanation", "explanation_entities");
    details.extend([
        explanation.map(|words| format!("explanation: {words}")),
        poll_media(&poll["explanation_media"], content),
        flag(&poll["allows_multiple_answers"], "several may be chosen"),
        flag(&poll["is_closed"], "closed"),
    ]);
    let is_quiz = poll["type"] == "quiz";
    describe(if is_quiz { "Quiz" } else { "Poll" }, details)
}

fn poll_media(media: &Value, content: &mut Content) -> Option<String> {
    let files = files_of(media);
    let attached = files
        .first()
        .map(|file| format!("{} attached", file.kind()));
    content.files.extend(files);
    attached.or_else(|| place(media).or_else(|| string(&media["link"]["url"])))
}

pub(super) fn story(story: &Value) -> String {
    let author = name_of(&story["chat"]).map(|name| format!("by {name}"));
    let unseen = "Telegram does not show stories to bots".to_owned();
    describe("Story", [author, Some(unseen)])
}

fn suggested_post(post: &Value, _: &mut Content) -> String {
    let details = [
        string(&post["state"]),
        price(&post["price"]["amount"], &post["price"]["currency"]),
        time(&post["send_date"]).map(|time| format!("to be posted {time}")),
    ];
    describe("Suggested as a post of the channel", details)
}
