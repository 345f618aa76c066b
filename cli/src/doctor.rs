//! `orbit doctor`.

use std::process::ExitCode;

use anyhow::Context;
use orbit_doctor::CheckStatus;
use orbit_user::Dirs;
use serde_json::json;

use crate::text::{TextTable, print, print_json};

#[derive(clap::Args)]
pub(crate) struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Be the test program that the checks start.
    #[arg(long, hide = true)]
    probe: bool,
}

pub(crate) fn run(args: DoctorArgs) -> anyhow::Result<ExitCode> {
    if args.probe {
        let finding = orbit_doctor::probe();
        print(|out| writeln!(out, "\n{finding}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let this = std::env::current_exe().context("cannot find this program; is /proc mounted?")?;
    let probe = [this.into(), "doctor".into(), "--probe".into()];
    let checks = orbit_doctor::examine(&Dirs::from_env(), &probe);
    let ok = checks
        .iter()
        .all(|check| check.status != CheckStatus::Failed);
    if args.json {
        print_json(&json!({ "ok": ok, "checks": checks }))?;
    } else {
        let mut table = TextTable::new(&["<", "<", "<"]);
        for check in &checks {
            let status = match check.status {
                CheckStatus::Ok => "ok",
                CheckStatus::Limited => "limited",
                CheckStatus::Failed => "FAILED",
            };
            table.row([status, check.name, &check.detail]);
            if let Some(remedy) = &check.remedy {
                table.row(["", "", &format!("remedy: {remedy}")]);
            }
        }
        print(|out| table.write(out))?;
    }
    Ok(if ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
