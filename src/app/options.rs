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
    fn no_such_flag(&self, typed: &str) -> String {
        let names: Vec<&str> = self.flags.iter().map(|flag| flag.name).collect();
        match closest(typed.trim_start_matches('-'), &names) {
            Some(meant) => format!("there is no flag {typed}; did you mean --{meant}?"),
            None => format!("there is no flag {typed}; see `bidloop {} --help`", self.name),
        }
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
        let hint = format!("see `bidloop {} --help`", command.name);
        let (mut arguments, mut given, mut words) = (Vec::new(), Vec::new(), words.iter());
        while let Some(word) = words.next() {
            let (name, attached) = match word.strip_prefix("--") {
                Some("") => break,
                Some(flag) => flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value))),
                // A lone dash and a negative number are arguments.
                None if word.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_alphabetic)) => {
                    return Err(command.no_such_flag(word.split('=').next().unwrap_or(word)));
                }
                None => {
                    arguments.push((*word).to_owned());
                    continue;
                }
            };
            let flag = command
                .flags
                .iter()
                .find(|flag| flag.name == name)
                .ok_or_else(|| command.no_such_flag(&format!("--{name}")))?;
            let value = attached.or_else(|| match flag.value {
                "" => Some("true"),
                _ => words.next().copied().filter(|value| !value.starts_with("--")),
            });
            let value =
                value.filter(|value| !value.is_empty()).ok_or(format!("--{name} needs a value: {}", flag.value))?;
            given.push((flag.name, value.to_owned()));
        }
        arguments.extend(words.map(|word| (*word).to_owned()));
        let required = command.arguments.iter().filter(|argument| !argument.starts_with('[')).count();
        if !(required..=command.arguments.len()).contains(&arguments.len()) {
            let expected = if command.arguments.is_empty() { "only flags".into() } else { command.arguments.join(" ") };
            return Err(format!("`{}` takes {expected}; {hint}", command.name));
        }
        for flag in command.flags {
            if given.iter().all(|(name, _)| *name != flag.name) {
                given.extend(
                    environment(&flag.variable()).filter(|value| !value.is_empty()).map(|value| (flag.name, value)),
                );
            }
        }
        Ok(Self { command, arguments, given })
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
        let fault = |text| format!("--{name} {text}: give a number from {} to {}", range.start(), range.end()).into();
        self.text(name)
            .map(|text| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| fault(text)))
            .transpose()
    }

    /// A number within `range`, from a flag that has a default.
    pub fn number<T: FromStr + PartialOrd + Display>(&self, name: &str, range: RangeInclusive<T>) -> Result<T> {
        Ok(self.optional_number(name, range)?.expect("the flag has a default"))
    }
}
