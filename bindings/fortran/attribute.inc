! The rest of each form of ds_put_attr.
type(ds_stream), intent(in) :: stream
character(*), intent(in) :: name
integer, intent(out), optional :: ierr
call dsf_put_attr(stream, name, value, ierr)
