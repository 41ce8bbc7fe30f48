package progress

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A process is the CLI or a wrapper around it, as Linux's /proc shows it.
// On other systems a process has no arguments and no files, and so no log.
type process struct {
	id int
	// args are without the program's name.
	args []string
}

func readProcess(id int) process {
	p := process{id: id}
	commandLine, _ := os.ReadFile(p.path("cmdline"))
	p.args = strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")[1:]
	return p
}

// CLICommand returns the subcommand and all the arguments of the CLI that started the provider. Both are empty on systems other than Linux.
func CLICommand() (subcommand string, args []string) {
	cli := readProcess(os.Getppid())
	return cli.subcommand(), cli.args
}

// CLIDestroys reports whether the CLI that started the provider plans or applies a destroy. It is false on systems other than Linux.
func CLIDestroys() bool {
	cli := readProcess(os.Getppid())
	return cli.subcommand() == "destroy" || cli.hasOption("destroy")
}

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p.id, name) }

// openLog opens the CLI's standard error, or returns nil if lines do not belong there.
//
// The process must be an apply or a destroy, which a test, a debugger and the adopter of an orphan are not. It must not print JSON,
// as something further on may merge its two streams. And its standard error must be a pipe:
// the CLI writes to a redirected file at an offset of its own, and would overwrite the lines.
func (p process) openLog() io.WriteCloser {
	if !slices.Contains([]string{"apply", "destroy"}, p.subcommand()) || p.printsJSON() {
		return nil
	}
	// A socket cannot be opened through /proc. Node.js gives its children sockets, so the CLI has one under the wrapper of
	// hashicorp/setup-terraform. Such a wrapper passes on its arguments and the CLI's output, so its own standard error will do.
	if p.fileType("fd/2") == fs.ModeSocket {
		if parent := p.parent(); parent.wraps(p) {
			p = parent
		}
	}
	if p.fileType("fd/2") != fs.ModeNamedPipe {
		return nil
	}
	return openPipe(p.path("fd/2"))
}

// subcommand is the first argument that is not an option such as -chdir=DIR.
func (p process) subcommand() string {
	for _, arg := range p.args {
		if !strings.HasPrefix(arg, "-") {
			return arg
		}
	}
	return ""
}

func (p process) printsJSON() bool { return p.hasOption("json") }

// hasOption also reads the variables from which the CLI takes further arguments. The provider inherits those variables.
func (p process) hasOption(option string) bool {
	added := os.Getenv("TF_CLI_ARGS") + " " + os.Getenv("TF_CLI_ARGS_"+p.subcommand())
	unquoted := strings.NewReplacer(`"`, "", `'`, "", `\`, "").Replace(added)
	return slices.ContainsFunc(slices.Concat(p.args, strings.Fields(unquoted)), func(arg string) bool {
		name, value, _ := strings.Cut(arg, "=")
		enabled, err := strconv.ParseBool(value)
		return (name == "-"+option || name == "--"+option) && (enabled || err != nil)
	})
}

func (p process) printsToTerminal() bool {
	target, _ := os.Readlink(p.path("fd/1"))
	return strings.HasPrefix(target, "/dev/pts/") || strings.HasPrefix(target, "/dev/tty") || target == "/dev/console"
}

// fileType is [fs.ModeIrregular] for a file that cannot be examined.
func (p process) fileType(name string) fs.FileMode {
	info, err := os.Stat(p.path(name))
	if err != nil {
		return fs.ModeIrregular
	}
	return info.Mode().Type()
}

var parentField = regexp.MustCompile(`(?m)^PPid:\s*(\d+)$`)

func (p process) parent() process {
	status, _ := os.ReadFile(p.path("status"))
	match := parentField.FindSubmatch(status)
	if match == nil {
		return process{}
	}
	id, _ := strconv.Atoi(string(match[1]))
	return readProcess(id)
}

// wraps reports whether the process's arguments end with those of the child.
func (p process) wraps(child process) bool {
	own := len(p.args) - len(child.args)
	return own >= 0 && slices.Equal(p.args[own:], child.args)
}
