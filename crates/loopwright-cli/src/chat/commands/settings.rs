//! `/model`, `/effort`, `/mode` and `/allow`.

use std::collections::HashMap;

use loopwright::Mode;
use loopwright_config::{Error, Result, SavedSettings, Setting, Source, models};
use parking_lot::Mutex;

use crate::chat::Chat;
use crate::chat::ui::{Choice, Picker};
use crate::terminal::{DIM, PLAIN, WARN};
use crate::trace::figures;

const MODES: [(&str, &str); 4] = [
    ("plan", "reads, and changes nothing"),
    ("ask", "asks before each change"),
    ("auto", "works in the sandbox, and asks only for what is risky"),
    ("full", "no sandbox and no questions"),
];
const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

const GRANTS: &str = "\
/allow net HOST[:PORT]   a host, or localhost:PORT
/allow dir DIR           a folder, to read and write
/allow env NAME          a variable's secret
/allow RULE              such as read_file(.env), or bash(unsandboxed: git push *)";

impl Chat {
    /// Builds the agent again, with one setting changed or for a stored run. A mistake changes nothing.
    pub(super) async fn rebuild(&mut self, changed: Option<Setting>, saved: Option<SavedSettings>) -> Result<()> {
        let warnings = Mutex::new(Vec::new());
        let session = self.session.with(changed, saved, &|text| warnings.lock().push(text.to_owned())).await;
        warnings.into_inner().iter().for_each(|warning| self.view.say(WARN, warning));
        self.session = session?;
        self.conversation = self.conversation.with_agent(&self.session.agent);
        Ok(())
    }

    pub(in crate::chat) async fn change(&mut self, setting: Setting) -> Result<()> {
        setting.check()?;
        self.rebuild(Some(setting), None).await
    }

    pub(in crate::chat) fn mode(&self) -> Mode {
        let switched = self.turn.as_ref().and_then(|turn| turn.task.mode_switch().get());
        switched.or(self.session.settings.options.mode).unwrap_or_default()
    }

    pub(in crate::chat) fn effort(&self) -> Option<String> {
        self.session.settings.options.effort.map(|effort| format!("{effort:?}").to_lowercase())
    }

    /// With no value, it shows the one in force and offers the others.
    pub(super) async fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting::new(name, value, Source::Flag);
        match &self.turn {
            _ if value.is_empty() => self.offer(name).await,
            // Only the mode comes here during a task. The agent is built again when that is over.
            Some(turn) => turn.task.mode_switch().set(value.parse().map_err(|error| Error::usage(format!("{error}")))?),
            None => self.change(setting).await?,
        }
        Ok(())
    }

    async fn offer(&mut self, name: &str) {
        let (current, values): (String, Vec<(String, String)>) = match name {
            "mode" => (self.mode().to_string(), MODES.map(|(mode, about)| (mode.into(), about.into())).into()),
            "effort" => (
                self.effort().unwrap_or("the model's own".into()),
                EFFORTS.map(|level| (level.into(), String::new())).into(),
            ),
            _ => (self.session.model.1.name().to_owned(), self.models().await),
        };
        let selected = values.iter().position(|(value, _)| *value == current).unwrap_or(0);
        let command = self.own_spelling(&format!("/{name}"));
        let choices = values.into_iter().map(|(value, about)| Choice::new(&value, about, format!("{command} {value}")));
        match self.console.ui() {
            Some(mut ui) => ui.pick(Picker::new(format!("The {name}, now {current}"), choices.collect(), selected)),
            None => self.view.say(PLAIN, &current),
        }
    }

    /// Those that can be used as things are set up, each with its window and price.
    async fn models(&self) -> Vec<(String, String)> {
        let (settings, current) = (&self.session.settings, self.session.model.1.name());
        let names = if self.console.has_ui() { models::on_offer(current, settings).await } else { Vec::new() };
        let mut known: HashMap<_, _> = models::known(settings).into_iter().collect();
        let described = names.into_iter().map(|name| {
            let model = known.remove(&name).unwrap_or_default();
            let window = model.window.map(|window| format!("{} tokens", figures::count(window)));
            let price = model.price.map(|price| format!("${} in, ${} out", price.input, price.output));
            (name, window.into_iter().chain(price).collect::<Vec<_>>().join(" · "))
        });
        described.collect()
    }

    /// Mode `full` is never reached by a key.
    pub(in crate::chat) async fn next_mode(&mut self) -> Result<()> {
        let next = match self.mode() {
            Mode::Auto => Mode::Ask,
            Mode::Ask => Mode::Plan,
            _ => Mode::Auto,
        };
        self.set("mode", &next.to_string()).await
    }

    pub(super) async fn allow(&mut self, grant: &str) -> Result<()> {
        let setting = match grant.split_once(' ').unwrap_or((grant, "")) {
            ("", _) => {
                let grants = self.session.settings.in_force().filter(|setting| setting.name.starts_with("allow"));
                let grants: String = grants.map(|setting| format!("{setting}\n")).collect();
                self.view.say(PLAIN, &(grants + GRANTS));
                return Ok(());
            }
            ("net" | "dir" | "env", "") => return Err(Error::usage(GRANTS)),
            (kind @ ("net" | "dir" | "env"), value) => {
                Setting::new(format!("allow_{kind}"), value.trim(), Source::Flag)
            }
            _ => Setting::new("allow", grant, Source::Flag),
        };
        self.change(setting.clone()).await?;
        self.view.say(DIM, &format!("Granted from the next message on: {setting}"));
        Ok(())
    }
}
