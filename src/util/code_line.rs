//! Telling a line of code that has no fence from a line of prose.

/// Words that start a statement in some language, and in lower case seldom start a line of prose.
const KEYWORDS: &str = "assert async await case catch class const def elif else except export \
    finally fn for foreach from func function if import lambda let local my print private \
    protected public raise return self static switch throw try use var void while with yield";

/// Programs that start a line of a shell.
const COMMANDS: &str = "apt brew cargo cd chmod conda cp curl docker echo git kubectl mkdir \
    mv npm npx pip pip3 python python3 rm sudo systemctl wget yarn";

/// Whether `line` is a statement, a comment or a tag. In doubt it is not.
pub(crate) fn looks_like_code(line: &str) -> bool {
    let line = line.trim();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_$@.".contains(c);
    let (name, rest) = line.split_at(line.find(|c| !is_in_name(c)).unwrap_or(line.len()));
    if name.is_empty() {
        // The renderer puts a noncharacter after each `<`.
        let tag = line
            .strip_prefix('<')
            .map(|tag| tag.trim_start_matches(|c: char| !c.is_ascii()));
        let is_tag = matches!(
            tag.map(str::as_bytes),
            Some([b'a'..=b'z' | b'/' | b'!', .., b'>'] | [b'?', ..])
        );
        let starts = ["//", "/*", "#!", "#include", "#define", "}", ");", "];"];
        let is_entry = line.starts_with(['"', '\''])
            && line.ends_with([',', '{', '['])
            && (line.contains("\":") || line.contains("=>"));
        return is_tag
            || is_entry
            || line == "{"
            || starts.iter().any(|start| line.starts_with(start));
    }
    // The number of an item, or a price.
    if name
        .trim_start_matches('$')
        .starts_with(|c: char| c.is_ascii_digit())
    {
        return false;
    }
    let is_assigned = ["=", "<- ", "+= ", "-= ", "*= ", ":= "]
        .iter()
        .any(|sign| rest.trim_start().starts_with(sign));
    let is_applied = ["(", "[", "->", "::"]
        .iter()
        .any(|sign| rest.starts_with(sign));
    let is_statement = || {
        KEYWORDS.split(' ').any(|keyword| keyword == name)
            && (line.ends_with([':', ';']) || rest.contains(['(', '=']) || line.contains("import "))
    };
    let is_sentence = name.starts_with(|c: char| c.is_ascii_uppercase()) && rest.starts_with(' ');
    let is_call = is_applied && (line.ends_with([')', ';', ',', '(', '[']) || rest.contains(" = "));
    ((is_assigned || is_call) && name != "$")
        || line.ends_with('{')
        || (!is_sentence && line.ends_with(';') && rest.contains(['(', '=']) && line.is_ascii())
        || is_statement()
        || (rest.starts_with([' ', '-'])
            && line.is_ascii()
            && COMMANDS.split(' ').any(|command| command == name))
}
