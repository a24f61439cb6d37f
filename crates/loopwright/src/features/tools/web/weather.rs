//! `get_weather`: finds a place by name, then its weather, through Open-Meteo.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{self, Service, items};
use loopwright::{Scope, Tool, ToolError};

/// Where [`get_weather`] asks. The default is Open-Meteo, which is free for non-commercial use.
///
/// Each address is a whole endpoint, or a base to which Open-Meteo's path is added.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WeatherService {
    /// Turns a name into a place, at `/v1/search`.
    pub geocoding_url: String,
    /// Gives a place's weather, at `/v1/forecast`.
    pub forecast_url: String,
}

impl Default for WeatherService {
    fn default() -> Self {
        Self {
            geocoding_url: "https://geocoding-api.open-meteo.com/v1/search".into(),
            forecast_url: "https://api.open-meteo.com/v1/forecast".into(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    city: String,
}

/// Gives a city's weather now and for three days.
pub fn get_weather(service: WeatherService) -> Tool {
    let service = Arc::new(service);
    let run = move |arguments, scope| run(service.clone(), arguments, scope);
    Tool::scoped("get_weather", "A city's weather now and for 3 days.", run).read_only()
}

async fn run(service: Arc<WeatherService>, arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    http::in_time(&scope, async {
        let place = locate(&service.geocoding_url, arguments.city.replace('，', ",").trim()).await?;
        let weather = forecast(&service.forecast_url, &place).await?;
        Ok(format!("{}\n{weather}\nWeather data by Open-Meteo.com", full_name(&place)))
    })
    .await
}

async fn locate(address: &str, city: &str) -> Result<Value, ToolError> {
    let geocoder = Service::at("The place search", address, "/v1/search")?;
    let search = async |name: &str| {
        // A region after a comma filters the list only once it is cut to `count`, so 1 would be too few.
        let request = geocoder.get().query(&json!({"name": name, "count": 10, "language": language_of(name)}));
        geocoder.ask(request).await.map(|reply| items(&reply["results"]).to_vec())
    };
    let mut places = search(city).await?;
    if let (true, Some((name, region))) = (places.is_empty(), city.split_once(',')) {
        places = search(name.trim()).await?;
        let region = region.trim().to_lowercase();
        places.sort_by_key(|place| !full_name(place).to_lowercase().contains(&region));
    }
    let unknown =
        || ToolError::new(format!("No place called {city:?} was found. Try its English name, or a city nearby."));
    places.into_iter().next().ok_or_else(unknown)
}

/// The geocoder matches a name in the language that it is asked in, so the script has to pick one.
fn language_of(name: &str) -> &'static str {
    let scripts = [
        ('\u{3040}'..='\u{30ff}', "ja"),
        ('\u{4e00}'..='\u{9fff}', "zh"),
        ('\u{ac00}'..='\u{d7af}', "ko"),
        ('\u{0400}'..='\u{04ff}', "ru"),
        ('\u{0600}'..='\u{06ff}', "ar"),
    ];
    let used = scripts.into_iter().find(|(letters, _)| name.chars().any(|letter| letters.contains(&letter)));
    used.map_or("en", |(_, language)| language)
}

/// With region and country, so that the model can tell when it got the wrong Paris.
fn full_name(place: &Value) -> String {
    let mut parts: Vec<_> = ["name", "admin1", "country"].iter().filter_map(|key| place[key].as_str()).collect();
    parts.dedup();
    parts.join(", ")
}

async fn forecast(address: &str, place: &Value) -> Result<String, ToolError> {
    let service = Service::at("The weather service", address, "/v1/forecast")?;
    // The geocoder leaves out a field that is zero.
    let degrees = |key: &str| place[key].as_f64().unwrap_or_default();
    let request = service.get().query(&json!({
        "latitude": degrees("latitude"),
        "longitude": degrees("longitude"),
        "current": "temperature_2m,apparent_temperature,relative_humidity_2m,weather_code,wind_speed_10m",
        "daily": "weather_code,temperature_2m_max,temperature_2m_min,precipitation_probability_max",
        "timezone": "auto",
        "forecast_days": 3,
    }));
    let reply = service.ask(request).await?;

    let (now, daily) = (&reply["current"], &reply["daily"]);
    let current = line(
        "Now",
        [
            sky(&now["weather_code"]),
            measure("", &now["temperature_2m"], "°C"),
            measure("feels like ", &now["apparent_temperature"], "°C"),
            measure("humidity ", &now["relative_humidity_2m"], "%"),
            measure("wind ", &now["wind_speed_10m"], " km/h"),
        ],
    );
    let days = items(&daily["time"]).iter().enumerate().map(|(day, date)| {
        line(
            date.as_str()?,
            [
                sky(&daily["weather_code"][day]),
                measure("low ", &daily["temperature_2m_min"][day], "°C"),
                measure("high ", &daily["temperature_2m_max"][day], "°C"),
                measure("chance of rain or snow ", &daily["precipitation_probability_max"][day], "%"),
            ],
        )
    });
    let lines: Vec<_> = std::iter::once(current).chain(days).flatten().collect();
    if lines.is_empty() { Err(service.failure("it has no data for that place")) } else { Ok(lines.join("\n")) }
}

/// Any value can be null, so a line holds the facts that are known, and is left out if none is.
fn line(label: &str, facts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let known: Vec<_> = facts.into_iter().flatten().collect();
    (!known.is_empty()).then(|| format!("{label}: {}", known.join(", ")))
}

fn measure(label: &str, value: &Value, unit: &str) -> Option<String> {
    value.as_f64().map(|value| format!("{label}{value}{unit}"))
}

/// The words for a WMO weather code.
fn sky(code: &Value) -> Option<String> {
    let words = match code.as_u64()? {
        0 => "clear",
        1 => "mainly clear",
        2 => "partly cloudy",
        3 => "overcast",
        45 | 48 => "fog",
        51 | 53 | 55 => "drizzle",
        56 | 57 => "freezing drizzle",
        61 | 63 | 65 => "rain",
        66 | 67 => "freezing rain",
        71 | 73 | 75 => "snow",
        77 => "snow grains",
        80..=82 => "showers",
        85 | 86 => "snow showers",
        95 | 96 | 99 => "thunderstorm",
        other => return Some(format!("WMO weather code {other}")),
    };
    Some(words.to_owned())
}
