-- Ends a session by its ID. One that a Login has claimed goes on naming its
-- successor, so that a caller whose next step fails can try again.
-- Keys and ARGV[1…3] are those of record.lua.
-- Reply  {'ended'}, or {'replaced', the successor's bucket, its ID}

local record = read_record()
if not record or not record.stage then
  delete_session()
  return {'ended'}
end
retire(record, 'ended')
return {'replaced', record.successor.bucket, record.successor.id}
