//! How often the switch mistreats a frame.

use std::fmt;
use std::str::FromStr;

/// The probability of each fault, for each frame. Reads and prints as
/// `loss=P,dup=P,reorder=P,corrupt=P`, where any of the four may be left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// The frame is dropped.
    pub loss: f64,
    /// It arrives twice.
    pub dup: f64,
    /// It is held back, so that later frames overtake it.
    pub reorder: f64,
    /// One of its bits is flipped, and the receiving MAC does not notice.
    pub corrupt: f64,
}

/// Why a text does not describe [`Faults`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultsError {
    /// An item is not one of the four names and a value.
    #[error(
        "`{0}` is not a fault\nhelp: give any of loss=P, dup=P, reorder=P and corrupt=P, with commas between them"
    )]
    Unknown(String),
    /// A value is not a probability.
    #[error(
        "`{0}` does not give a probability\nhelp: use a number from 0 to 1, such as 0.01 for 1%"
    )]
    Probability(String),
    /// A name occurs twice.
    #[error("`{0}` is given twice\nhelp: give each fault once")]
    Repeated(String),
}

impl FromStr for Faults {
    type Err = FaultsError;

    fn from_str(text: &str) -> Result<Self, FaultsError> {
        let mut faults = Self::default();
        let mut seen = Vec::new();
        for item in text.split(',').map(str::trim) {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            let probability = match name {
                "loss" => &mut faults.loss,
                "dup" => &mut faults.dup,
                "reorder" => &mut faults.reorder,
                "corrupt" => &mut faults.corrupt,
                _ => return Err(FaultsError::Unknown(item.into())),
            };
            if seen.contains(&name) {
                return Err(FaultsError::Repeated(name.into()));
            }
            seen.push(name);
            *probability = (value.parse().ok())
                .filter(|value| (0.0..=1.0).contains(value))
                .ok_or_else(|| FaultsError::Probability(item.into()))?;
        }
        Ok(faults)
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { loss, dup, reorder, corrupt } = self;
        write!(out, "loss={loss},dup={dup},reorder={reorder},corrupt={corrupt}")
    }
}
