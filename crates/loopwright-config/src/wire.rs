//! A past request as it went on the wire, from the settings that its run had then.

use loopwright::model::WireRequest;
use loopwright::{Agent, AgentBuilder, Record, Transcript};

use crate::error::Result;
use crate::models;
use crate::profile::Profile;
use crate::settings::{Settings, current_folder, recorded_options};
use crate::sources::SavedSettings;

/// The request that follows the `earlier` events of a run or of its sub-agent. It needs no key, and sends nothing.
pub async fn wire_request(earlier: &[Record], saved: &SavedSettings) -> Result<WireRequest> {
    let workspace = if saved.workspace.is_dir() { saved.workspace.clone() } else { current_folder()? };
    // What the run had outranks all that has been set since, addresses too.
    let addresses = saved.as_settings().filter(|setting| !setting.is_option()).collect();
    let mut settings = Settings::load(addresses, Some(&workspace), Some(saved))?;
    settings.options = recorded_options(&[], saved)?;

    let (transcript, options) = (Transcript::of(earlier), &settings.options);
    let (name, window) = (transcript.window().model(), transcript.window().configured());
    let main = options.model.as_deref().unwrap_or(name);
    let builder = Agent::builder(models::without_a_key(main, name, &settings)?).workspace(&workspace);
    let builder = match options.plain {
        Some(true) => builder.plain(),
        _ => Profile::known(main, window, options).guide(builder, main, options),
    };
    let builder = options.effort.into_iter().fold(builder, AgentBuilder::effort);
    Ok(settings.keys().fold(builder, AgentBuilder::secret).build()?.wire_request(earlier).await?)
}
