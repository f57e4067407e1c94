//! How errors reach the user: what happened on one line, then what to do about it.

/// Joins the chain of causes into an `error:` line. Any cause may carry advice on later lines of
/// its own that start with `help: `; those come last.
pub fn render(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    let mut advice = String::new();
    for cause in error.chain().map(ToString::to_string) {
        let mut parts = cause.split("\nhelp: ");
        causes.extend(parts.next().map(str::to_owned));
        advice.extend(parts.map(|help| format!("help: {help}\n")));
    }
    format!("error: {}\n{advice}", causes.join(": "))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    #[test]
    fn advice_follows_the_whole_chain_of_causes() {
        let error = anyhow!("it is busy\nhelp: wait").context("cannot open\nhelp: ask");
        assert_eq!(
            super::render(&error),
            "error: cannot open: it is busy\nhelp: ask\nhelp: wait\n"
        );
    }
}
