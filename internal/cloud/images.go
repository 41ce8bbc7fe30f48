package cloud

import "context"

// ImageFinder gives a [Cloud] that embeds it the methods for images, if a name stands for one image at most.
// It finds an image by a name or by its id. The id is "" if there is no such image, and the first name is the best to show.
type ImageFinder func(ctx context.Context, nameOrID string) (id string, names []string, err error)

// Image is as in [Cloud].
func (find ImageFinder) Image(ctx context.Context, id string) (Image, error) {
	id, names, err := find(ctx, id)
	return Image{Usable: id != "", Name: ItemAt(names, 0)}, err
}

// ImagesNamed is as in [Cloud].
func (find ImageFinder) ImagesNamed(ctx context.Context, name string) ([]string, error) {
	id, _, err := find(ctx, name)
	return SplitList(id), err
}

// Review is as in [Cloud].
func (find ImageFinder) Review(ctx context.Context, t Template) (Resolved, error) {
	resolved := t.Resolved
	id, names, err := find(ctx, resolved.ImageID)
	if err == nil && resolved.ImageID != "" {
		resolved.ImageAliases = names
		resolved.ImageGone = id == ""
	}
	return resolved, err
}

// SetImage is for a cloud's block in which one argument takes either the id or the name of an image.
func (s *Shape) SetImage(image string, isID bool) {
	s.ImageID, s.ImageName = "", image
	if isID {
		s.ImageID, s.ImageName = image, ""
	}
}

// ImageSpellings gives the shape as it is, and then with each of the image's names or ids, for [Description.Spellings].
// The configuration may have named the same image in another way since the server was built.
func (s Shape) ImageSpellings(setImage func(*Shape, string), images []string) []Shape {
	spellings := []Shape{s}
	for _, image := range images {
		setImage(&s, image)
		spellings = append(spellings, s)
	}
	return spellings
}
