//! Reads arithmetic by the usual rules, and writes it out for fend with every operand in brackets.

use std::iter::Peekable;
use std::vec;

use super::engine::Engine;
use super::tokens::{self, is_number};

const KNOWN: &str = "use numbers, + - * / ^ % ! ( ), pi, e, and sqrt, cbrt, abs, round, floor, ceil, min, max, \
                     exp, ln, log10, log2, sin, cos, tan";
/// The functions that fend gets as they are.
const FUNCTIONS: [&str; 13] =
    ["sqrt", "abs", "exp", "ln", "log10", "log2", "asin", "acos", "atan", "sinh", "cosh", "tanh", "cbrt"];
const DEEPEST: usize = 50;
/// Beyond this, a float no longer tells where in the circle an angle lies.
const MOST_ANGLE_DIGITS: usize = 6;

/// fend's syntax, or the reason why there is none.
type Source = Result<String, String>;

pub(super) fn translate(expression: &str, engine: &Engine) -> Source {
    let mut parser = Parser { tokens: tokens::split(expression)?.into_iter().peekable(), engine, depth: 0 };
    let source = parser.sum()?;
    parser.tokens.next().map_or(Ok(source), |token| Err(unexpected(&token)))
}

/// Whether a comma in this function's brackets parts its arguments.
pub(super) fn takes_a_list(name: &str) -> bool {
    matches!(name, "round" | "pow" | "log" | "min" | "max")
}

fn unexpected(token: &str) -> String {
    format!("unexpected `{token}`; {KNOWN}")
}

struct Parser<'a> {
    tokens: Peekable<vec::IntoIter<String>>,
    engine: &'a Engine,
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, choices: &[&str]) -> Option<String> {
        self.tokens.next_if(|token| choices.contains(&token.as_str()))
    }

    fn sum(&mut self) -> Source {
        let mut sum = self.product()?;
        let of_percentages = is_percentage(&sum);
        while let Some(sign) = self.take(&["+", "-"]) {
            let term = self.product()?;
            // `200 + 10%` is 220 to a shopper and 200.1 to a mathematician. They agree on `1 + 10%`.
            if is_percentage(&term) != of_percentages && sum != "(1)" {
                return Err(format!("% is unclear here; write x * (1 {sign} p%), or p/100, or x mod y"));
            }
            sum = self.engine.hold(&format!("{sum}{sign}{term}"))?;
        }
        Ok(sum)
    }

    fn product(&mut self) -> Source {
        let mut left = self.signed()?;
        loop {
            let Some(operator) = self.take(&["*", "x", "of", "/", "//", "%", "mod"]) else {
                // As in `2(3+4)` and `2pi`. Two numbers in a row are more likely a slip, or `1 000`.
                if !self.tokens.peek().is_some_and(|next| starts_operand(next) && !is_number(next)) {
                    return Ok(left);
                }
                left = self.engine.hold(&format!("{left}*{}", self.signed()?))?;
                continue;
            };
            let right = self.signed()?;
            left = match operator.as_str() {
                "/" if self.tokens.peek().is_some_and(|next| starts_operand(next)) => {
                    return Err("it is unclear what is divided by what; add brackets or a *".to_owned());
                }
                "/" => format!("{left}/{right}"),
                "//" => self.engine.floor(&format!("{left}/{right}"))?,
                "%" | "mod" => format!("({left}-{right}*{})", self.engine.floor(&format!("{left}/{right}"))?),
                _ => format!("{left}*{right}"),
            };
            left = self.engine.hold(&left)?;
        }
    }

    fn signed(&mut self) -> Source {
        if self.depth == DEEPEST {
            return Err("it is nested too deeply; work it out in parts".to_owned());
        }
        self.depth += 1;
        let source = match self.take(&["-", "+"]) {
            Some(sign) => format!("({sign}{})", self.signed()?),
            None => self.power()?,
        };
        self.depth -= 1;
        Ok(source)
    }

    fn power(&mut self) -> Source {
        let base = self.suffixed()?;
        if self.take(&["^"]).is_some() { Ok(format!("({base}^{})", self.signed()?)) } else { Ok(base) }
    }

    fn suffixed(&mut self) -> Source {
        let mut operand = self.operand()?;
        if self.take(&["!"]).is_some() {
            operand = format!("({operand}!)");
        }
        if let Some(exponent) = self.take(&["²", "³"]) {
            operand = format!("({operand}^{})", if exponent == "²" { 2 } else { 3 });
        }
        if self.take(&["deg", "degree", "degrees"]).is_some() {
            operand = format!("({operand}*pi/180)");
        }
        // Before another operand, % is the remainder.
        if !self.tokens.clone().nth(1).is_some_and(|next| starts_operand(&next)) && self.take(&["%"]).is_some() {
            operand = format!("({operand}{PER_CENT}");
        }
        Ok(operand)
    }

    fn operand(&mut self) -> Source {
        let token = self.tokens.next().ok_or("it ends where a number should follow")?;
        match token.as_str() {
            "(" => match self.list()?.as_slice() {
                [only] => Ok(only.clone()),
                _ => Err(unexpected(",")),
            },
            "pi" | "e" => Ok(format!("({token})")),
            number if is_number(number) => Ok(format!("({number})")),
            name if starts_operand(name) && self.take(&["("]).is_some() => {
                let arguments = self.list()?;
                self.call(name, &arguments)
            }
            "sqrt" if self.tokens.peek().is_some_and(|next| is_number(next)) => {
                Ok(format!("(sqrt{})", self.operand()?))
            }
            other => Err(unexpected(other)),
        }
    }

    /// What stands between an opening bracket, already taken, and its partner.
    fn list(&mut self) -> Result<Vec<String>, String> {
        let mut items = Vec::new();
        loop {
            items.push(self.engine.hold(&self.sum()?)?);
            match self.tokens.next().as_deref() {
                Some(",") => {}
                Some(")") => return Ok(items),
                Some(other) => return Err(unexpected(other)),
                None => return Err("a bracket is not closed".to_owned()),
            }
        }
    }

    fn call(&self, name: &str, arguments: &[String]) -> Source {
        let engine = self.engine;
        match (name, arguments) {
            ("cbrt", [x]) if engine.is_negative(x)? => Ok(format!("(-(cbrt(-{x})))")),
            (_, [x]) if FUNCTIONS.contains(&name) => Ok(format!("({name}{x})")),
            ("sin" | "cos" | "tan", [x]) if engine.whole_digits(x)? > MOST_ANGLE_DIGITS => {
                Err("the angle is too large to give a true result".to_owned())
            }
            ("sin" | "cos" | "tan", [x]) => Ok(format!("({name}{x})")),
            ("factorial", [x]) => Ok(format!("({x}!)")),
            ("pow", [x, y]) => Ok(format!("({x}^{y})")),
            ("log", [_]) => Err("log is unclear; write ln(x), log10(x) or log2(x)".to_owned()),
            ("log", [x, base]) => Ok(format!("((ln{x})/(ln{base}))")),
            ("floor", [x]) => engine.floor(x),
            ("ceil", [x]) => Ok(format!("(-{})", engine.floor(&format!("-{x}"))?)),
            ("round", [x]) => self.round(x, "0"),
            ("round", [x, places]) => self.round(x, places),
            ("min" | "max", [first, others @ ..]) => others
                .iter()
                .try_fold(first, |best, x| {
                    let smaller = engine.is_negative(&format!("{x}-{best}"))?;
                    Ok(if smaller == (name == "min") { x } else { best })
                })
                .cloned(),
            _ => Err(format!("there is no `{name}` that takes these arguments; {KNOWN}")),
        }
    }

    /// Rounds a half away from zero.
    fn round(&self, x: &str, places: &str) -> Source {
        let sign = if self.engine.is_negative(x)? { "-" } else { "+" };
        let scaled = self.engine.floor(&format!("({sign}{x})*10^{places}+1/2"))?;
        Ok(format!("({sign}{scaled}/10^{places})"))
    }
}

/// How a percentage ends once translated. A division that the model wrote has its divisor in brackets.
const PER_CENT: &str = "/100)";

fn is_percentage(term: &str) -> bool {
    term.ends_with(PER_CENT)
}

fn starts_operand(token: &str) -> bool {
    let is_name = token.starts_with(|first: char| first.is_ascii_alphabetic()) && !matches!(token, "x" | "of" | "mod");
    is_name || is_number(token) || token == "("
}
