//! Asks fend for values, and shows no digit that it only guessed.

use std::cell::{Cell, RefCell};

use tokio_util::sync::CancellationToken;

const APPROXIMATE: &str = "approx. ";
/// fend's roots and logarithms are good to about fifteen digits, however many it prints.
const TRUSTED_DIGITS: usize = 12;
const LONGEST_FRACTION: usize = 60;

/// Evaluates fend's syntax until the token is cancelled. It is given no exchange rates and no dice.
pub(super) struct Engine {
    context: RefCell<fend_core::Context>,
    variables: Cell<usize>,
    stop: Stop,
}

struct Stop(CancellationToken);

impl fend_core::Interrupt for Stop {
    fn should_interrupt(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl Engine {
    pub fn new(stop: CancellationToken) -> Self {
        Self { context: RefCell::default(), variables: Cell::new(0), stop: Stop(stop) }
    }

    /// Works out `source` and gives a variable that holds its value, with nothing rounded.
    ///
    /// This keeps what fend reads flat: its parser cannot be interrupted, and takes twice as long for
    /// each level of nested sums.
    pub fn hold(&self, source: &str) -> Result<String, String> {
        let name = format!("held{}", self.variables.replace(self.variables.get() + 1));
        // Ending in 0 spares fend from printing a value that may be huge.
        self.evaluate(&format!("{name} = {source}; 0"))?;
        Ok(format!("({name})"))
    }

    /// The value as the model should see it.
    pub fn answer(&self, source: &str) -> Result<String, String> {
        let plain = self.evaluate(source)?;
        if !plain.starts_with(APPROXIMATE) {
            return Ok(plain);
        }
        let rounded = format!("{APPROXIMATE}{}", self.trusted_digits(source)?);
        let fraction = self.fraction(source)?;
        let worth_showing = !fraction.starts_with(APPROXIMATE) && fraction.len() <= LONGEST_FRACTION;
        Ok(if worth_showing { format!("{rounded} (exactly {fraction})") } else { rounded })
    }

    /// The greatest whole number that is not above the value. fend's own `floor` goes through a float.
    pub fn floor(&self, source: &str) -> Result<String, String> {
        let mut fraction = self.fraction(source)?;
        if fraction.starts_with(APPROXIMATE) {
            if self.whole_digits(source)? >= TRUSTED_DIGITS {
                return Err("that value is not known to enough digits; round it to fewer".to_owned());
            }
            // Otherwise log10(1000), which comes out a hair under 3, would give 2.
            fraction = self.fraction(&self.trusted_digits(source)?)?;
        }
        let (top, bottom) = fraction.split_once('/').unwrap_or((&fraction, "1"));
        let floor = match top.strip_prefix('-') {
            None => format!("({top} - ({top} mod {bottom})) / {bottom}"),
            Some(top) => format!("-({top} + (({bottom} - ({top} mod {bottom})) mod {bottom})) / {bottom}"),
        };
        Ok(format!("({})", self.evaluate(&floor)?))
    }

    /// How many digits the value has before the point.
    pub fn whole_digits(&self, source: &str) -> Result<usize, String> {
        Ok(self.trusted_digits(source)?.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count())
    }

    /// Whether the value is below zero.
    pub fn is_negative(&self, source: &str) -> Result<bool, String> {
        Ok(self.trusted_digits(source)?.starts_with('-'))
    }

    fn fraction(&self, source: &str) -> Result<String, String> {
        self.evaluate(&format!("({source}) to fraction"))
    }

    fn trusted_digits(&self, source: &str) -> Result<String, String> {
        let rounded = self.evaluate(&format!("({source}) to {TRUSTED_DIGITS} sf"))?;
        Ok(rounded.trim_start_matches(APPROXIMATE).to_owned())
    }

    fn evaluate(&self, source: &str) -> Result<String, String> {
        let result = fend_core::evaluate_with_interrupt(source, &mut self.context.borrow_mut(), &self.stop)?;
        match result.get_main_result() {
            complex if complex.contains('i') => {
                Err("the result is not a real number; for a cube root, use cbrt(x)".to_owned())
            }
            real => Ok(real.to_owned()),
        }
    }
}
