//! The three clouds: their regions and projects, and the credentials that their own tools set up.
//!
//! All of it is read from [`Connection::environment`], under the names that each cloud's SDK reads.

#[cfg(feature = "bedrock")]
mod aws;
#[cfg(feature = "entra")]
mod azure;
#[cfg(any(feature = "bedrock", feature = "entra", feature = "vertex"))]
mod context;
#[cfg(feature = "vertex")]
mod google;

use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use super::credentials::Credentials;
use super::provider::Api;
use super::{Alias, Connection, Provider};

/// The address of a provider that has one for each region.
pub(super) fn address(provider: &Provider, connection: &Connection) -> Result<Option<String>, String> {
    Ok(match provider.api {
        Api::Converse if let Some(of_all_services) = variable(connection, &["AWS_ENDPOINT_URL"]) => {
            Some(of_all_services.to_owned())
        }
        Api::Converse => {
            let region = aws_region(connection)?;
            let country = if region.starts_with("cn-") { ".cn" } else { "" };
            Some(format!("https://bedrock-runtime.{region}.amazonaws.com{country}"))
        }
        Api::Vertex => match vertex_location(connection)? {
            "global" => None,
            area @ ("us" | "eu") => Some(format!("https://aiplatform.{area}.rep.googleapis.com")),
            region => Some(format!("https://{region}-aiplatform.googleapis.com")),
        },
        _ => None,
    })
}

/// `None` if the provider is no cloud, or its credentials are not to be looked for.
#[cfg_attr(not(all(feature = "bedrock", feature = "entra", feature = "vertex")), allow(unused_variables))]
pub(super) fn credentials(
    provider: &Provider,
    connection: &Connection,
    base: &Url,
    label: &Alias,
) -> Result<Option<Credentials>, String> {
    match (provider.name, &connection.environment) {
        #[cfg(feature = "bedrock")]
        ("bedrock", Some(variables)) => {
            Ok(Some(aws::credentials(context::new(variables, base), &aws_region(connection)?, label)))
        }
        #[cfg(feature = "entra")]
        ("azure", Some(variables)) => Ok(Some(azure::credentials(context::new(variables, base), base, label))),
        #[cfg(feature = "vertex")]
        ("vertex", Some(variables)) => {
            google::credentials(context::new(variables, base), google_credentials_file(connection)?, label).map(Some)
        }
        _ => Ok(None),
    }
}

/// The start of Vertex AI's paths. `None` if no project is named.
pub(super) fn vertex_scope(connection: &Connection) -> Result<Option<String>, String> {
    let file = if connection.key.is_some() { None } else { google_credentials_file(connection)? };
    let in_file = file.as_ref().and_then(|file| file["project_id"].as_str().or(file["quota_project_id"].as_str()));
    let Some(project) = variable(connection, &["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"]).or(in_file) else {
        return Ok(None);
    };
    // An old project's id starts with its domain and a colon.
    if !project.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte)) {
        return Err(format!("{project:?} is no project's id; correct GOOGLE_CLOUD_PROJECT"));
    }
    Ok(Some(format!("v1/projects/{project}/locations/{}", vertex_location(connection)?)))
}

fn vertex_location(connection: &Connection) -> Result<&str, String> {
    checked_region(variable(connection, &["GOOGLE_CLOUD_LOCATION"]).unwrap_or("global"), "GOOGLE_CLOUD_LOCATION")
}

fn aws_region(connection: &Connection) -> Result<String, String> {
    let region = variable(connection, &["AWS_REGION", "AWS_DEFAULT_REGION"]).map(str::to_owned);
    #[cfg(feature = "bedrock")]
    let region = region.or_else(|| aws::region_of_the_profile(connection.environment.as_ref()?));
    let region = region.ok_or("bedrock needs a region; set AWS_REGION, as in us-east-1")?;
    checked_region(&region, "AWS_REGION").map(str::to_owned)
}

/// A region becomes a part of a host's name.
fn checked_region<'a>(region: &'a str, variable: &str) -> Result<&'a str, String> {
    let is_plain = region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    is_plain.then_some(region).ok_or_else(|| format!("{region:?} is no region's name; correct {variable}"))
}

/// The Application Default Credentials: the file that is named, or else the one that `gcloud` writes.
fn google_credentials_file(connection: &Connection) -> Result<Option<Value>, String> {
    let of_gcloud = variable(connection, &["CLOUDSDK_CONFIG"])
        .map(PathBuf::from)
        .or_else(|| {
            variable(connection, &["APPDATA"]).filter(|_| cfg!(windows)).map(|data| Path::new(data).join("gcloud"))
        })
        .or_else(|| variable(connection, &["HOME"]).map(|home| Path::new(home).join(".config/gcloud")))
        .map(|folder| folder.join("application_default_credentials.json"));
    let named = variable(connection, &["GOOGLE_APPLICATION_CREDENTIALS"]).map(PathBuf::from);
    let Some(path) = named.or(of_gcloud.filter(|path| path.exists())) else { return Ok(None) };
    let read = std::fs::File::open(&path).and_then(|file| Ok(serde_json::from_reader(std::io::BufReader::new(file))?));
    read.map(Some).map_err(|error| {
        format!("cannot read Google's credentials in {}: {error}; check GOOGLE_APPLICATION_CREDENTIALS", path.display())
    })
}

fn variable<'a>(connection: &'a Connection, names: &[&str]) -> Option<&'a str> {
    let variables = connection.environment.as_ref()?;
    names.iter().filter_map(|name| variables.get(*name)).map(|value| value.trim()).find(|value| !value.is_empty())
}
