#!/bin/sh
# Installs what the tests run against, where the machine lacks it: PostgreSQL, PgBouncer, MariaDB, Java, four JDBC
# drivers and Chromium. With the argument postgresql, it installs only that. It leaves no service running.
set -eu

servers="$(cd "$(dirname "$0")/.." && pwd)/.venv/servers"
debian=""
conda=""

on_path() { command -v "$1" >/dev/null 2>&1; }
exists() { [ -e "$1" ]; }

if ! exists /usr/lib/postgresql/*/bin/initdb && ! on_path initdb && ! exists "$servers/bin/initdb"; then
    debian="$debian postgresql"
    conda="$conda postgresql"
fi
if [ "${1-}" != postgresql ]; then
    if ! on_path java && ! exists "$servers/bin/java"; then
        debian="$debian default-jre-headless"
        conda="$conda openjdk=17"
    fi
    exists /usr/share/java/h2.jar || debian="$debian libh2-java"
    exists /usr/share/java/postgresql.jar || debian="$debian libpostgresql-jdbc-java"
    exists /usr/share/java/sqlite-jdbc.jar || debian="$debian libxerial-sqlite-jdbc-java"
    exists /usr/share/java/mariadb-java-client.jar || debian="$debian libmariadb-java"
    # These two hold the programs, without the system service and its data folder.
    exists /usr/sbin/mariadbd || on_path mariadbd || debian="$debian mariadb-server-core"
    on_path my_print_defaults || debian="$debian mariadb-client-core"
    exists /usr/sbin/pgbouncer || on_path pgbouncer || debian="$debian pgbouncer"
    on_path chromium || on_path chromium-browser || debian="$debian chromium"
fi
[ -n "$debian" ] || exit 0

if on_path apt-get && { [ "$(id -u)" = 0 ] || on_path sudo; }; then
    [ "$(id -u)" = 0 ] && as_root="" || as_root="sudo"
    echo "Installing$debian"
    $as_root apt-get update -qq
    # Debian starts a service when it is installed, and at each boot. The tests start servers of their own.
    policy=/usr/sbin/policy-rc.d
    if ! exists "$policy"; then
        trap '$as_root rm -f "$policy"' EXIT
        trap 'exit 1' HUP INT TERM
        printf '#!/bin/sh\nexit 101\n' | $as_root tee "$policy" >/dev/null
        $as_root chmod +x "$policy"
    fi
    # shellcheck disable=SC2086  # a list of packages
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $debian
    for package in $debian; do
        case "$package" in
            postgresql | pgbouncer) $as_root /usr/sbin/update-rc.d "$package" disable ;;
        esac
    done
    exit 0
fi
if [ -n "$conda" ] && on_path micromamba; then
    [ -d "$servers" ] && verb=install || verb=create
    # shellcheck disable=SC2086
    micromamba "$verb" -y -q -p "$servers" -c conda-forge $conda
    exec sh "$0" "$@"
fi
echo "Some tests will fail until you install these Debian packages:$debian" >&2
