package core

import (
	"bytes"
	"encoding/json"
)

// Decode reads a request's JSON, and refuses unknown fields. So a sandbox
// never seems to honour a field that it does not simulate.
func Decode(body []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Page returns one numbered page of a listing, and the number of the last page. Both count from 1.
func Page[T any](items []T, page, perPage int) (part []T, lastPage int) {
	lastPage = max(1, (len(items)+perPage-1)/perPage)
	if page > lastPage {
		return nil, lastPage
	}
	first := (page - 1) * perPage
	return items[first:min(first+perPage, len(items))], lastPage
}
