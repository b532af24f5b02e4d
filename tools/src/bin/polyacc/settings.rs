//! The compiler's options as arguments, made from their table.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches, ValueHint};
use polyacc::{Arch, Options};
use polyacc_lowering::{Form, KEYS, Key};

pub struct Settings {
    pub options: Options,
    /// The last `--arch`, if there is one.
    pub arch: Option<Arch>,
}

fn keys() -> impl Iterator<Item = &'static Key> {
    KEYS.iter().filter(|key| key.command_line)
}

fn argument(key: &'static Key) -> Arg {
    let (argument, choices) = (Arg::new(key.name).long(key.name), (key.choices)());
    let argument = if choices.is_empty() {
        // Each value is tried alone, so that clap's error names its argument.
        let check = |text: OsString| {
            key.set(&mut Options::default(), text.as_bytes())
                .map(|()| text)
        };
        argument.value_parser(OsStringValueParser::new().try_map(check))
    } else {
        argument.value_parser(PossibleValuesParser::new(choices).map(OsString::from))
    };
    let argument = match key.form {
        _ if key.is_switch() => argument.num_args(0).default_missing_value("true"),
        Form::List => argument.action(ArgAction::Append).value_delimiter(','),
        Form::Path => argument.value_hint(ValueHint::AnyPath),
        Form::Flag | Form::Word => argument,
    };
    let repeats = if key.form == Form::List {
        " [may be repeated]"
    } else {
        ""
    };
    (argument.value_name((!key.is_switch()).then_some(key.value)))
        .help(key.help() + repeats)
        .long_help(key.long_help() + repeats)
}

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        command.args(keys().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut options = Options::default();
        for key in keys() {
            if let Some(values) = matches.get_many::<OsString>(key.name) {
                let text = Vec::from_iter(values.map(|value| value.as_bytes())).join(&b',');
                (key.set(&mut options, &text))
                    .map_err(|error| Error::raw(ErrorKind::InvalidValue, error))?;
            }
        }
        let arch = (options.archs.last().copied()).filter(|_| matches.contains_id("arch"));
        Ok(Self { options, arch })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|settings| *self = settings)
    }
}
