//! `orbit generate`: the man page and shell completions, made from the arguments' own help.

use clap_complete::Shell;

use crate::text::print;

#[derive(Clone, Copy, clap::ValueEnum)]
enum GeneratedFile {
    Man,
    Bash,
    Fish,
    Zsh,
}

#[derive(clap::Args)]
pub(crate) struct GenerateArgs {
    what: GeneratedFile,
}

/// One page, with a part for each command.
fn manual(command: &clap::Command, out: &mut Vec<u8>) -> std::io::Result<()> {
    let page = clap_mangen::Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    for part in command
        .get_subcommands()
        .filter(|part| part.get_name() != "help")
    {
        out.extend(format!(".SH \"ORBIT {}\"\n", part.get_name().to_uppercase()).bytes());
        let (page, mut sections) = (clap_mangen::Man::new(part.clone()), Vec::new());
        page.render_description_section(&mut sections)?;
        page.render_synopsis_section(&mut sections)?;
        page.render_options_section(&mut sections)?;
        out.extend(
            String::from_utf8_lossy(&sections)
                .replace(".SH ", ".SS ")
                .bytes(),
        );
    }
    Ok(())
}

pub(crate) fn run(args: GenerateArgs, mut command: clap::Command) -> anyhow::Result<()> {
    command.build();
    let mut text = Vec::new();
    let mut complete =
        |shell| clap_complete::generate(shell, &mut command.clone(), "orbit", &mut text);
    match args.what {
        GeneratedFile::Bash => complete(Shell::Bash),
        GeneratedFile::Fish => complete(Shell::Fish),
        GeneratedFile::Zsh => complete(Shell::Zsh),
        GeneratedFile::Man => manual(&command, &mut text)?,
    }
    print(|out| out.write_all(&text))
}
