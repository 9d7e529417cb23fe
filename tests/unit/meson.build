criterion = dependency('criterion', required: get_option('tests'))
