// Package record has the anchors of a cloud that has no ports, but can store a small object with marks: a record.
// A member's record is made before its server and deleted after it, and holds the member's addresses.
// The package also orders the work that touches both a record and its server: listing, adoption and takeover.
// A stable slot's record passes to the slot's next member. The names of the marks are stored: see reference/stored-data.md.
package record

import (
	"context"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// Record is an anchor. Reading a mark of the zero Record gives "".
type Record struct {
	ID    string
	Marks map[string]string
	// FormatError is the result of [cloud.NewerFormat] if this release cannot read the marks.
	FormatError error
}

// Edit is what a record still needs. The zero Edit asks for nothing.
type Edit struct {
	// Marks are to be set, and an empty text removes its mark. A record that does not exist is made, with the Description.
	Marks       map[string]string
	Description string
	Delete      bool
}

// Store is a cloud's way to keep records.
type Store interface {
	// MarksFormat is the format number that this release writes on a server.
	MarksFormat() string
	// ListRecords lists the records of every group in the project.
	ListRecords(ctx context.Context) ([]Record, error)
	// ReadRecord gives nil if there is no such record.
	ReadRecord(ctx context.Context, id string) (*Record, error)
	// WriteRecord is [cloud.Converge] for a record.
	WriteRecord(ctx context.Context, id string, next func(*Record) Edit) (*Record, error)
}

// Key is as in [cloud.Object].
func (r Record) Key() string { return r.ID }

// OurFields is as in [cloud.Object].
func (r Record) OurFields() string { return fmt.Sprint(r.Marks) }

// WithFieldsOf is as in [cloud.Object].
func (Record) WithFieldsOf(written Record) Record { return written }

// Address is the address that the record holds for a network, or "".
func (r Record) Address(network string) string { return r.Marks["address."+network] }

func (r Record) mark(name string) string { return r.Marks[name] }

func (r Record) owner() string  { return r.Marks["owner"] }
func (r Record) member() string { return r.Marks["member"] }
func (r Record) slot() string   { return r.Marks["slot"] }
func (r Record) stable() bool   { return r.Marks["stable"] != "" }
func (r Record) idle() bool     { return r.member() == "" }

func (r Record) anchor() cloud.Anchor {
	a := cloud.ParseAnchor(r.ID, r.mark)
	a.NetworkID = cloud.ItemAt(cloud.SplitList(r.Marks["networks"]), 0)
	a.NewerFormat = r.FormatError != nil
	return a
}

// Project gives the [cloud.Cloud] that embeds it the methods for anchors.
type Project struct {
	Store   Store
	Servers cloud.Discovery
}

// Anchors is as in [cloud.Cloud].
func (p Project) Anchors(ctx context.Context) ([]cloud.Anchor, error) {
	records, err := p.Store.ListRecords(ctx)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	servers, err := p.Servers.MarkedServers(ctx)
	return cloud.Convert(records, func(r Record) cloud.Anchor {
		a := r.anchor()
		// A takeover that was killed leaves an anchor and its server with different owners.
		for _, s := range servers {
			if s.Marks.Member == a.Member && (s.Marks.Owner == a.Owner || a.ServerID == "") {
				a.ServerID = s.ID
			}
		}
		return a
	}), err
}

// Anchor is as in [cloud.Cloud].
func (p Project) Anchor(ctx context.Context, id string) (*cloud.Anchor, error) {
	r, err := p.Store.ReadRecord(ctx, id)
	return cloud.ConvertFound(r, Record.anchor), err
}

// WriteAnchor is as in [cloud.Cloud].
func (p Project) WriteAnchor(ctx context.Context, a cloud.Anchor) error {
	_, err := p.Store.WriteRecord(ctx, a.ID, func(r *Record) Edit {
		if r == nil {
			return Edit{}
		}
		return Edit{Marks: a.Texts()}
	})
	return err
}
