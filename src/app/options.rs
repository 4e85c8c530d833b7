//! A command line and the environment, read against a command's table of flags.

use std::error::Error;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::text::spelling::closest;

/// A failure is a message for a person: its cause, and its cure.
pub type Result<T = (), E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

const VARIABLE_PREFIX: &str = "BIDLOOP_";

pub struct Command {
    pub name: &'static str,
    /// Such as `FILE` or `[DIR]`. Those in brackets are optional.
    pub arguments: &'static [&'static str],
    pub summary: &'static str,
    pub flags: &'static [Flag],
    pub run: fn(&Options) -> Result,
}

impl Command {
    /// `typed` is a name with its dashes.
    fn find_flag(&self, typed: &str) -> Result<&'static Flag, String> {
        if let Some(flag) = self.flags.iter().find(|flag| Some(flag.name) == typed.strip_prefix("--")) {
            return Ok(flag);
        }
        let names: Vec<&str> = self.flags.iter().map(|flag| flag.name).collect();
        match closest(typed.trim_start_matches('-'), &names) {
            Some(meant) => Err(format!("there is no flag {typed}; did you mean --{meant}?")),
            None => Err(format!("there is no flag {typed}; see `bidloop {} --help`", self.name)),
        }
    }

    fn check_argument_count(&self, count: usize) -> Result<(), String> {
        let required = self.arguments.iter().filter(|argument| !argument.starts_with('[')).count();
        if (required..=self.arguments.len()).contains(&count) {
            return Ok(());
        }
        let expected = if self.arguments.is_empty() { "only flags".into() } else { self.arguments.join(" ") };
        Err(format!("`{0}` takes {expected}; see `bidloop {0} --help`", self.name))
    }

    /// A sentence about each `BIDLOOP_` variable among `names` that is none of this command's. It quotes no value.
    pub fn unknown_variables(&self, names: impl Iterator<Item = String>) -> Vec<String> {
        let flags: Vec<&str> = self.flags.iter().map(|flag| flag.name).collect();
        let mut sentences = Vec::new();
        for name in names {
            let Some(rest) = name.strip_prefix(VARIABLE_PREFIX) else { continue };
            if self.flags.iter().any(|flag| flag.variable() == name) {
                continue;
            }
            let mut sentence = format!("{name} is set, and `{}` has no such setting", self.name);
            if let Some(meant) = closest(&rest.replace('_', "-"), &flags) {
                sentence.push_str(&format!("; did you mean {}?", variable_of(meant)));
            }
            sentences.push(sentence);
        }
        sentences
    }
}

/// A lone dash and a negative number are arguments.
fn looks_like_flag(word: &str) -> bool {
    let Some(rest) = word.strip_prefix('-') else { return false };
    rest.starts_with(|first: char| first == '-' || first.is_alphabetic())
}

fn variable_of(flag_name: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", flag_name.to_uppercase().replace('-', "_"))
}

/// One row of the table from which parsing, environment names, help and the reference page all come.
pub struct Flag {
    pub name: &'static str,
    /// What help calls the value. Empty for a switch.
    pub value: &'static str,
    /// Empty if there is none.
    pub default: &'static str,
    pub help: &'static str,
}

pub const fn flag(name: &'static str, value: &'static str, default: &'static str, help: &'static str) -> Flag {
    Flag { name, value, default, help }
}

impl Flag {
    pub fn variable(&self) -> String {
        variable_of(self.name)
    }
}

pub struct Options {
    pub command: &'static Command,
    pub arguments: Vec<String>,
    given: Vec<(&'static str, String)>,
}

impl Options {
    /// The command line wins over the environment.
    pub fn parse(
        command: &'static Command,
        words: &[&str],
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let mut options = Self { command, arguments: Vec::new(), given: Vec::new() };
        options.read_words(words)?;
        command.check_argument_count(options.arguments.len())?;
        for flag in command.flags {
            if !options.is_given(flag.name)
                && let Some(value) = environment(&flag.variable())
                && !value.is_empty()
            {
                options.given.push((flag.name, value));
            }
        }
        Ok(options)
    }

    fn read_words(&mut self, words: &[&str]) -> Result<(), String> {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            if word == "--" {
                self.arguments.extend(words.map(str::to_owned));
                break;
            }
            if looks_like_flag(word) {
                self.read_flag(word, &mut words)?;
            } else {
                self.arguments.push(word.to_owned());
            }
        }
        Ok(())
    }

    /// The value follows an `=` in the same word, or is the next word.
    fn read_flag<'a>(&mut self, word: &'a str, later_words: &mut impl Iterator<Item = &'a str>) -> Result<(), String> {
        let (typed, attached) = match word.split_once('=') {
            Some((typed, value)) => (typed, Some(value)),
            None => (word, None),
        };
        let flag = self.command.find_flag(typed)?;
        let value = match attached {
            Some(value) => value,
            None if flag.value.is_empty() => "true",
            None => later_words.next().filter(|next| !next.starts_with("--")).unwrap_or_default(),
        };
        if value.is_empty() {
            return Err(format!("{typed} needs a value: {}", flag.value));
        }
        self.given.push((flag.name, value.to_owned()));
        Ok(())
    }

    /// Whether the user gave the flag, as opposed to its default applying.
    pub fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| *given == name)
    }

    /// Whether a switch is on.
    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| !matches!(value, "false" | "0" | "no"))
    }

    /// The last value given, else the default.
    pub fn text(&self, name: &str) -> Option<&str> {
        let flag = self.command.flags.iter().find(|flag| flag.name == name).expect("a flag from the command's table");
        let given = self.given.iter().rfind(|(given, _)| *given == name).map(|(_, value)| value.as_str());
        given.or(Some(flag.default).filter(|default| !default.is_empty()))
    }

    /// The values of a flag that may be repeated, or hold several with commas between.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let values = self.given.iter().filter(|(given, _)| *given == name);
        values.flat_map(|(_, value)| value.split(',')).map(str::trim).filter(|value| !value.is_empty()).collect()
    }

    /// The parsed value, if there is one. An error quotes it, so read secrets with [`Options::text`].
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|error| format!("--{name} {text}: {error}").into());
        self.text(name).map(parse).transpose()
    }

    /// The parsed value of a flag that has a default or is required.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| format!("--{name} is needed").into())
    }

    /// A number within `range`, if the flag has a value.
    pub fn optional_number<T: FromStr + PartialOrd + Display>(
        &self,
        name: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        match text.parse() {
            Ok(number) if range.contains(&number) => Ok(Some(number)),
            _ => Err(format!("--{name} {text}: give a number from {} to {}", range.start(), range.end()).into()),
        }
    }

    /// A number within `range`, from a flag that has a default.
    pub fn number<T: FromStr + PartialOrd + Display>(&self, name: &str, range: RangeInclusive<T>) -> Result<T> {
        Ok(self.optional_number(name, range)?.expect("the flag has a default"))
    }
}
