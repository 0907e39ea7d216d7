use super::*;

/// `|` stands for the NUL between words.
fn title(titler: &mut Titler, line: &str) -> String {
    titler.title(&line.split('|').map(str::to_owned).collect::<Vec<_>>()).unwrap()
}

#[track_caller]
fn assert_titles(cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        assert_eq!(title(&mut Titler::new(false), line), *expected, "{line}");
    }
}

#[test]
fn a_command_is_named_by_its_program_and_its_script() {
    assert_titles(&[
        ("mysql|-uroot|-pSECRET", "mysql"),
        ("redis-cli|auth|SECRET|", "redis-cli"),
        ("env|KEY=SECRET|ruby|app.rb", "env"),
        ("/usr/bin/ruby3.1|my app.rb|SECRET", "/usr/bin/ruby3.1 my app.rb"),
        ("ruby|-W0|-I|SECRET|-rSECRET|-wr|SECRET|--yjit|app.rb|SECRET", "ruby app.rb"),
        ("ruby|--disable|SECRET|--disable=gems|--disable-gems|--|app.rb", "ruby app.rb"),
        ("ruby|--future|SECRET|app.rb", "ruby"),
        ("ruby|-e|SECRET|SECRET", "ruby"),
        ("ruby|-ne|SECRET|SECRET", "ruby"),
        ("ruby|-eSECRET|SECRET", "ruby"),
        ("ruby|-0777ne|SECRET", "ruby"),
        ("ruby|-W0e|SECRET", "ruby"),
        ("/my rubies/ruby|-W:no-deprecated|app.rb", "/my rubies/ruby app.rb"),
        ("ruby|-|SECRET", "ruby"),
        ("ruby|-S|rake|SECRET", "ruby rake"),
        ("sh|-c|SECRET|SECRET", "sh"),
        ("bash|-lc|SECRET", "bash"),
        ("bash|-s|SECRET", "bash"),
        ("bash|-euo|pipefail|deploy.sh|SECRET", "bash deploy.sh"),
        ("python3|-c|SECRET", "python3"),
        ("node|--eval=SECRET|SECRET", "node"),
        ("dotnet|exec|--depsfile|SECRET|Shop.dll|SECRET", "dotnet Shop.dll"),
        ("ruby|/bin/bundle|exec|puma|-b|SECRET", "ruby /bin/bundle exec puma"),
        ("bundle|exec|ruby|-Ilib|app.rb|SECRET", "bundle exec ruby app.rb"),
        ("bundle|exec|rake SECRET", "bundle exec"),
        ("bundle|config|host|SECRET", "bundle"),
        ("worker --key SECRET|SECRET", "worker"),
        ("my app/run db:seed KEY=SECRET||", "my app/run"),
    ]);
}

#[test]
fn a_title_that_a_process_gave_itself_is_kept() {
    for own in [
        "puma 6.4.2 (tcp://0.0.0.0:3000,unix:///run/puma.sock) [shop]",
        "puma 6.4.2 (tcp://[::]:3000) [shop]",
        "puma: cluster worker 0: 4242 [shop]",
        "sidekiq 7.2.0 shop [0 of 5 busy]",
        "Passenger RubyApp: /srv/shop (production)",
        "worker@host - idle?",
        "fetch https://host/@name",
        "-bash",
    ] {
        assert_titles(&[(&format!("{own}|||"), own)]);
    }
}

#[test]
fn a_title_loses_the_credentials_and_the_query_of_a_url() {
    assert_titles(&[
        (
            "sync postgres://me:SECRET@db:5432/shop?key=SECRET now",
            "sync postgres://db:5432/shop now",
        ),
        ("puma (ssl://0.0.0.0:443?key=SECRET,SECRET) [shop]", "puma (ssl://0.0.0.0:443) [shop]"),
        ("get https://SECRET@host/x#SECRET", "get https://host/x"),
        ("get https://host/x?mail=SECRET@SECRET", "get https://host/x"),
        ("db redis://:SE/CR@ET@a,redis://:SECRET@b", "db redis://a,redis://b"),
        ("db redis://me:SECRET?SECRET@a", "db redis://"),
        ("db me:SECRET@host", "db host"),
        ("web GET /login?next=https://SECRET", "web GET /login"),
    ]);
}

#[test]
fn a_title_loses_the_arguments_that_it_repeats() {
    assert_titles(&[
        ("unicorn worker[0] -E SECRET SECRET||", "unicorn worker[0]"),
        ("/usr/local/bin/rake db:seed SECRET||", "/usr/local/bin/rake"),
        ("job.rb SECRET", "job.rb"),
        ("ruby -e SECRET", "ruby"),
    ]);
    let mut titler = Titler::new(false);
    title(&mut titler, "ruby|job.rb|two SECRETS|--key=SECRET|1");
    assert_eq!(title(&mut titler, "job 1 two SECRETS for SECRET||"), "job 1 for");
}

#[test]
fn values_keep_the_whole_command_line() {
    assert_eq!(title(&mut Titler::new(true), "ruby|-e|code|a://b:c@d|"), "ruby -e code a://b:c@d");
}
