package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// defaultMode is the [File.Mode] of a file block that gives no mode.
const defaultMode = 0o644

// fileDetails are what a host says of a file's copy.
type fileDetails struct {
	// public is set if every user of the host may read the file.
	public       bool
	mode         uint32
	size         int64
	owner, group account
}

// account is a user or a group. Its name is its id if it has no name.
type account struct{ id, name string }

// recoveredFile is one way in which a configuration could give a file.
type recoveredFile struct {
	File
	// asDropIn is set for an entry of drop_ins, as opposed to a file block.
	asDropIn bool
}

// recoverFiles adds the public text files to the unit, written so that the unit has the installed revision if that is possible.
func (d *Deployment) recoverFiles(ctx context.Context, installed install, u Unit, paths []string) (Unit, []string, error) {
	// The copy of the unit file has the owner and the group that a file gets by default. A packaged unit has such a copy too.
	usual, err := d.readDetails(ctx, installed, u.unitPath(d.host.Home()))
	if err != nil {
		return u, nil, err
	}
	var (
		files   []recoveredFile
		choices []revision.Choice[[]recoveredFile]
		unread  []string
	)
	size := len(u.Content)
	for _, filePath := range paths {
		details, content, readable, err := d.readPublicText(ctx, installed, filePath)
		if err != nil {
			return u, nil, err
		}
		if !readable {
			unread = append(unread, filePath)
			continue
		}
		f := installed.describeFile(filePath, details, usual)
		f.Content = content
		size += len(content)
		choices = append(choices, f.otherSpellings(len(files), details)...)
		files = append(files, f)
	}
	files, _ = revision.Search(files, choices, revision.SearchLimit(size), func(files []recoveredFile) bool {
		return u.withFiles(files).Revision() == installed.Revision
	})
	return u.withFiles(files), unread, nil
}

// readPublicText never has a private file or a large file leave the host.
func (d *Deployment) readPublicText(
	ctx context.Context, installed install, filePath string,
) (details fileDetails, content []byte, readable bool, err error) {
	if details, err = d.readDetails(ctx, installed, filePath); err != nil || !details.public || details.size > MaxFileSize {
		return details, nil, false, err
	}
	content, err = d.readBase64(ctx, filePath, d.dir().Script().Call("print_copy_in_base64", filePath, installed.Copy))
	return details, content, utf8.Valid(content) && !bytes.Contains(content, []byte{0}), err
}

func (d *Deployment) readDetails(ctx context.Context, installed install, filePath string) (fileDetails, error) {
	output, err := d.host.Run(ctx, d.dir().Script().Call("print_copy_details", filePath, installed.Copy), quickTimeout)
	if err != nil {
		return fileDetails{}, fmt.Errorf("reading the copy of %s: %w", filePath, err)
	}
	fields := strings.Split(strings.TrimSpace(output), ":")
	if len(fields) != 7 {
		return fileDetails{}, fmt.Errorf("the host describes %s as %q", filePath, output)
	}
	newAccount := func(id, name string) account {
		if name == "UNKNOWN" {
			name = id
		}
		return account{id, name}
	}
	mode, err := strconv.ParseUint(fields[1], 8, 12)
	size, sizeErr := strconv.ParseInt(fields[6], 10, 64)
	return fileDetails{
		public: fields[0] == "public",
		mode:   uint32(mode),
		size:   size,
		owner:  newAccount(fields[2], fields[3]),
		group:  newAccount(fields[4], fields[5]),
	}, errors.Join(err, sizeErr)
}

// describeFile gives only what differs from the defaults.
func (i install) describeFile(filePath string, details, usual fileDetails) recoveredFile {
	f := recoveredFile{File: File{Path: filePath, Mode: details.mode}}
	if slices.Contains(i.OtherModes, pathMark(filePath)) {
		// The file was given no mode, and has kept that of the file which it replaced.
		f.Mode = defaultMode
	}
	if details.owner != usual.owner {
		f.Owner = details.owner.name
	}
	if details.group != usual.group {
		f.Group = details.group.name
	}
	f.asDropIn = i.inDropInDir(filePath) && CheckDropInName(path.Base(filePath)) == nil &&
		details.mode == defaultMode && f.Owner == "" && f.Group == ""
	return f
}

// otherSpellings are the choices for the file, which has the index among the recovered files.
func (f recoveredFile) otherSpellings(index int, details fileDetails) []revision.Choice[[]recoveredFile] {
	edit := func(change func(*recoveredFile)) func(*[]recoveredFile) {
		return func(files *[]recoveredFile) {
			*files = slices.Clone(*files)
			change(&(*files)[index])
		}
	}
	var owners, groups, kinds revision.Choice[[]recoveredFile]
	for _, owner := range without([]string{"", details.owner.name, details.owner.id}, []string{f.Owner}) {
		owners = append(owners, edit(func(f *recoveredFile) { f.Owner = owner }))
	}
	for _, group := range without([]string{"", details.group.name, details.group.id}, []string{f.Group}) {
		groups = append(groups, edit(func(f *recoveredFile) { f.Group = group }))
	}
	if f.asDropIn {
		kinds = append(kinds, edit(func(f *recoveredFile) { f.asDropIn = false }))
	}
	return []revision.Choice[[]recoveredFile]{owners, groups, kinds}
}

func (u Unit) withFiles(files []recoveredFile) Unit {
	u.DropIns = maps.Clone(u.DropIns)
	for _, f := range files {
		if f.asDropIn {
			u.DropIns[path.Base(f.Path)] = string(f.Content)
		} else {
			u.Files = append(u.Files, f.File)
		}
	}
	slices.SortFunc(u.Files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return u
}
