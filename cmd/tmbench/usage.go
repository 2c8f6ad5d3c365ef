package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tmbench/tmbench/cmd/tmbench/internal/run"
)

// noArguments does not quote the stray word, which may be the rest of a secret header.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, and got a word that belongs to none; a URL goes after --url, and a value with spaces in quotes", cmd.Name())
	}
	return nil
}

func oneRun(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one run folder or summary.json, and got %d", cmd.Name(), len(args))
	}
	return nil
}

// sectioned has the help list a command's flags under their sections.
func sectioned(root *cobra.Command) {
	cobra.AddTemplateFunc("sections", sections)
	template := strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages", "{{sections .LocalFlags", 1)
	root.SetUsageTemplate(template)
}

// sections puts a flag that has no section in the last one before it.
func sections(flags *pflag.FlagSet) string {
	var titles []string
	sets := map[string]*pflag.FlagSet{}
	title := "Flags"
	flags.VisitAll(func(f *pflag.Flag) {
		if section := f.Annotations[run.SectionKey]; section != nil {
			title = section[0]
		}
		if !slices.Contains(titles, title) {
			titles, sets[title] = append(titles, title), pflag.NewFlagSet(title, pflag.ContinueOnError)
			sets[title].SortFlags = false
		}
		sets[title].AddFlag(f)
	})
	var parts []string
	for _, title := range titles {
		parts = append(parts, title+":\n"+sets[title].FlagUsagesWrapped(120))
	}
	return strings.Join(parts, "\n")
}
