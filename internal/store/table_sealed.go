package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Sealing says whether a process that has a key seals a table's records, and how it reads an unsealed record.
type Sealing int

const (
	// NeverSealed records can be read and written with no key.
	NeverSealed Sealing = iota
	// AcceptUnsealed reads an unsealed record, and seals it with the next write.
	AcceptUnsealed
	// RefuseUnsealed makes an unsealed record unreadable, as anyone may have written it.
	RefuseUnsealed
	// IgnoreUnsealed reads an unsealed record as absent, so that the next write replaces it.
	IgnoreUnsealed
)

// maxSealed is a little under etcd's limit of 1.5 MiB. Compression makes up for base64, so what fits [maxRecord] fits here.
const maxSealed = 1_560_000

// ErrKey marks an unreadable record that no key of this process opens, or that should be sealed and is not.
var ErrKey = errors.New("the record does not fit the key")

// With returns the same table with another rule for unsealed records.
func (t Table[T]) With(sealing Sealing) Table[T] {
	t.Sealing = sealing
	return t
}

func (t Table[T]) seals(keys keyring) bool { return t.Sealing != NeverSealed && keys.CanSeal() }

// Unsealed is the error for a record that should be sealed and is not.
func (t Table[T]) Unsealed(name string) error {
	err := fmt.Errorf("the store's record %s/%s is not sealed, so no controller with %s acts on it; "+
		"if it is from before the key or from an earlier release, run `rollingctl seal --trust-unsealed`, "+
		"and if someone else may have written it, run `rollingctl forget` with its id and then apply the resource", t.Dir, name, EnvSecret)
	return unreadable(rolling.Classify(err, ErrKey))
}

func sealedError(key string, why error) error {
	err := fmt.Errorf("the store's record %s is sealed, and %w; if the key is lost, or the record was edited or moved, "+
		"run `rollingctl forget` with its id and apply the resource again", key, why)
	return unreadable(rolling.Classify(err, ErrKey))
}

// recordPurpose binds a sealed record to its name and its format.
func recordPurpose(key string, format int) string { return fmt.Sprintf("record %d %s", format, key) }

// seal gives the stored form of a value, compressed and then encrypted.
func (t Table[T]) seal(keys keyring, name string, value *T) ([]byte, error) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(value), packer.Close()); err != nil {
		return nil, err
	}
	sealed, err := keys.Seal(recordPurpose(t.Dir+"/"+name, t.formatOf(value)), packed.Bytes())
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(envelope[T]{Version: t.formatOf(value), Sealed: &sealed})
	if len(data) > maxSealed {
		err = fmt.Errorf("the record %s/%s would have %d bytes when sealed, and a store takes %d; make its files or scripts smaller",
			t.Dir, name, len(data), maxSealed)
	}
	return data, err
}

func unpack[T any](packed []byte) (value *T, err error) {
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	if json.NewDecoder(plain).Decode(&value) != nil {
		// The parser's words could quote the record.
		return nil, errors.New("its sealed value does not parse")
	}
	return value, nil
}
