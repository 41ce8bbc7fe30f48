package provider

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
)

// readOrigin reads a file block's source, url and sha256 into the file. The origin is zero unless the file is an artifact.
func readOrigin(v value, f *systemd.File, during phase) systemd.Origin {
	source, address, pin := v.get("source"), v.get("url"), v.get("sha256")
	wanted := readSHA256(pin)
	switch {
	case address.present() && pin.absent():
		address.errorQuietly("It needs sha256, which proves the download and whose change rolls the unit. Add the file's digest.")
	case pin.present() && address.absent() && source.absent():
		pin.errorf("It checks a url or a source, and the block has neither. Remove it.")
	case address.present():
		f.SHA256 = wanted
		return systemd.Origin{URL: readDownloadURL(address)}
	case source.present() && during != fromState:
		origin, digest := readSource(source, f, during)
		if wanted != "" && digest != "" && digest != wanted {
			pin.errorf("%q has the SHA-256 digest %s. Correct sha256, or the file.", source.text(), digest)
		}
		return origin
	}
	return systemd.Origin{}
}

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// readSHA256 also takes capitals, the prefix "sha256:", and the line break at the end of a file.
func readSHA256(v value) string {
	digest := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(v.text())), "sha256:")
	if v.present() && !sha256Pattern.MatchString(digest) {
		v.errorf("%q is not a SHA-256 digest. Give the 64 hexadecimal digits that sha256sum prints.", v.text())
		return ""
	}
	return digest
}

// readDownloadURL never quotes the URL, which may be signed.
func readDownloadURL(v value) string {
	text := strings.TrimSpace(v.text())
	parsed, err := url.Parse(text)
	needsEscape := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) || r == '"' || r == '\\' }
	switch {
	case err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "":
		v.errorQuietly("It is not an http or https URL. For a local file, use source.")
	case strings.ContainsFunc(text, needsEscape):
		v.errorQuietly("It has a space, a quotation mark or a backslash. Write each with percent-encoding, as %%20 for a space.")
	case parsed.User != nil:
		v.errorQuietly("It has a login, which the state would hold. Put the login in ~/.netrc on the hosts, where curl finds it.")
	}
	return text
}

// readSource gives the file a small source's content, or a large source's digest. Validation accepts a missing file,
// and hashes no large file, so the digest that readSource returns may be "".
func readSource(v value, f *systemd.File, during phase) (origin systemd.Origin, digest string) {
	file, info := openSource(v, during)
	if file == nil {
		return origin, ""
	}
	if info.Size() > systemd.MaxFileSize && during == applying {
		// The file stays open, so a build that replaces it during the rollout changes nothing. The garbage collector closes it.
		origin.Source = file
	} else {
		defer func() { _ = file.Close() }()
	}
	var err error
	switch {
	case info.Size() > systemd.MaxArtifactSize:
		v.errorf("%q has %d bytes, and the limit for a file is 1 GiB. Put it in the image, or let prepare fetch it.", v.text(), info.Size())
	case info.Size() <= systemd.MaxFileSize:
		f.Content, err = io.ReadAll(io.LimitReader(file, systemd.MaxFileSize+1))
		checkFileSize(v, len(f.Content))
		sum := sha256.Sum256(f.Content)
		digest = hex.EncodeToString(sum[:])
	case during == validating:
		origin.Size = info.Size()
	default:
		origin.Size = info.Size()
		f.SHA256, err = sourceDigests.of(file, info)
		digest = f.SHA256
	}
	v.fail(err)
	return origin, digest
}

// openSource returns nil after an error, and for a file that is missing during validation.
func openSource(v value, during phase) (*os.File, fs.FileInfo) {
	info, err := os.Stat(v.nonEmpty())
	switch {
	case errors.Is(err, fs.ErrNotExist) && during == validating:
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		v.errorf("There is no file %q. A relative path starts at the working directory, so write it as \"${path.module}/...\". "+
			"For a file that this apply makes, use content.", v.text())
		return nil, nil
	case err == nil && !info.Mode().IsRegular():
		v.errorf("%q is not a regular file. Give a file block for each file.", v.text())
		return nil, nil
	}
	file, err := os.Open(v.text())
	if err == nil {
		if info, err = file.Stat(); err == nil {
			return file, info
		}
		_ = file.Close()
	}
	v.fail(err)
	return nil, nil
}

// sourceDigests lets one process hash a large source once, though it plans and applies each resource that ships the file.
var sourceDigests digestCache

// digestCache holds a [*cachedDigest] for each file name.
type digestCache struct{ byName sync.Map }

type cachedDigest struct {
	mu     sync.Mutex
	info   fs.FileInfo
	digest string
}

func isUnchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func (c *digestCache) of(file *os.File, info fs.FileInfo) (string, error) {
	entry, _ := c.byName.LoadOrStore(file.Name(), new(cachedDigest))
	cached := entry.(*cachedDigest)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if cached.info != nil && isUnchanged(cached.info, info) {
		return cached.digest, nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, info.Size())); err != nil {
		return "", err
	}
	cached.info = info
	cached.digest = hex.EncodeToString(hash.Sum(nil))
	return cached.digest, nil
}
